//! NVRTC's C interface. cudarc can load only the first NVRTC on the library path, and we need each by its own path.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use super::CompileFailure;
use crate::Toolkit;

type Handle = *mut c_void;

const INVALID_OPTION: c_int = 5;
const COMPILATION_FAILED: c_int = 6;

/// Older CUB reaches this file of host code from its block algorithms, by a relative path that no stand-in on the
/// include path can shadow. A header in memory can, under exactly that spelling.
const SHADOWED_HEADER: (&CStr, &CStr) = (c"../util_device.cuh", c"#include <cub/util_type.cuh>\n");

/// Calls an NVRTC function with the argument types as written, and answers with its result code.
macro_rules! nvrtc {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name.as_bytes())
            .map(|function| function($($argument),*))
            .map_err(internal)
    };
}

#[derive(Clone, Copy)]
pub(super) struct Nvrtc(&'static Library);

pub(super) enum Outcome {
    Built(Built),
    BadOption(String),
    Failed(String),
}

pub(super) struct Built {
    pub(super) log: String,
    pub(super) ptx: String,
    /// Empty for a virtual target.
    pub(super) cubin: Vec<u8>,
    /// One per name expression.
    pub(super) lowered: Vec<String>,
}

impl Nvrtc {
    /// A library stays loaded for good, as NVRTC does not survive being unloaded.
    pub(super) fn load(toolkit: &Toolkit) -> Result<Self, CompileFailure> {
        static LOADED: Mutex<BTreeMap<PathBuf, Nvrtc>> = Mutex::new(BTreeMap::new());
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(nvrtc) = loaded.get(&toolkit.nvrtc) {
            return Ok(*nvrtc);
        }
        let open = |path: &PathBuf| {
            // SAFETY: this runs the initialisers of a toolkit that the operator installed.
            let library = unsafe { Library::new(path) };
            library.map(|library| &*Box::leak(Box::new(library))).map_err(internal)
        };
        // NVRTC asks for its builtins by bare name, which finds them only if they are already loaded.
        open(&toolkit.builtins)?;
        let nvrtc = Self(open(&toolkit.nvrtc)?);

        let (mut major, mut minor) = (0, 0);
        // SAFETY: the signature is nvrtc.h's, and both pointers are to live integers.
        check(unsafe { nvrtc!(nvrtc.0, "nvrtcVersion", &mut major => *mut u32, &mut minor => *mut u32) })?;
        if (major, minor) != toolkit.version().release() {
            let (path, version) = (toolkit.nvrtc.display(), toolkit.version());
            return Err(CompileFailure::Internal(format!("{path} is NVRTC {major}.{minor}, not {version}")));
        }
        loaded.insert(toolkit.nvrtc.clone(), nvrtc);
        Ok(nvrtc)
    }

    pub(super) fn targets(self) -> Result<Vec<u32>, CompileFailure> {
        let mut count = 0;
        // SAFETY: the signatures are nvrtc.h's, and the list has the length that the first call asks for.
        unsafe {
            check(nvrtc!(self.0, "nvrtcGetNumSupportedArchs", &mut count => *mut u32))?;
            let mut targets = vec![0; count as usize];
            check(nvrtc!(self.0, "nvrtcGetSupportedArchs", targets.as_mut_ptr() => *mut u32))?;
            Ok(targets)
        }
    }

    pub(super) fn compile(
        self,
        file: &str,
        source: &str,
        options: &[String],
        names: &[String],
        old_cub: bool,
    ) -> Result<Outcome, CompileFailure> {
        let (file, source) = (c_string(file), c_string(source));
        let options: Vec<_> = options.iter().map(|option| c_string(option)).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let names: Vec<_> = names.iter().map(|name| c_string(name)).collect();
        let mut program = Program { library: self.0, handle: null_mut() };

        // SAFETY: the signatures are nvrtc.h's. The strings outlive the program, and each list has the stated length.
        let code = unsafe {
            check(nvrtc!(self.0, "nvrtcCreateProgram",
                &mut program.handle => *mut Handle, source.as_ptr() => *const c_char, file.as_ptr() => *const c_char,
                old_cub.into() => c_int,
                &SHADOWED_HEADER.1.as_ptr() => *const *const c_char, &SHADOWED_HEADER.0.as_ptr() => *const *const c_char))?;
            for name in &names {
                check(
                    nvrtc!(self.0, "nvrtcAddNameExpression", program.handle => Handle, name.as_ptr() => *const c_char),
                )?;
            }
            nvrtc!(self.0, "nvrtcCompileProgram",
                program.handle => Handle, options.len() as c_int => c_int, options.as_ptr() => *const *const c_char)?
        };
        let log = program.text("ProgramLog")?;
        match code {
            0 => Ok(Outcome::Built(Built {
                log,
                ptx: program.text("PTX")?,
                cubin: program.product("CUBIN")?,
                lowered: names.iter().map(|name| program.lowered(name)).collect::<Result<_, _>>()?,
            })),
            INVALID_OPTION => Ok(Outcome::BadOption(log)),
            COMPILATION_FAILED => Ok(Outcome::Failed(log)),
            _ => Err(CompileFailure::Internal(format!("NVRTC failed with code {code}: {log}"))),
        }
    }
}

struct Program {
    library: &'static Library,
    handle: Handle,
}

impl Program {
    /// The log, PTX or cubin, which all come through a pair of functions of the same shape.
    fn product(&self, name: &str) -> Result<Vec<u8>, CompileFailure> {
        let mut size = 0;
        // SAFETY: the signatures are nvrtc.h's, and the buffer has the size that the first call asks for.
        unsafe {
            check(nvrtc!(self.library, format!("nvrtcGet{name}Size"), self.handle => Handle, &mut size => *mut usize))?;
            let mut bytes = vec![0; size];
            if size > 0 {
                check(
                    nvrtc!(self.library, format!("nvrtcGet{name}"), self.handle => Handle, bytes.as_mut_ptr() => *mut u8),
                )?;
            }
            Ok(bytes)
        }
    }

    fn text(&self, name: &str) -> Result<String, CompileFailure> {
        Ok(String::from_utf8_lossy(&self.product(name)?).replace('\0', ""))
    }

    fn lowered(&self, name: &CStr) -> Result<String, CompileFailure> {
        let mut lowered = null();
        // SAFETY: the signature is nvrtc.h's. On success `lowered` is a string that lives as long as the program.
        unsafe {
            check(nvrtc!(self.library, "nvrtcGetLoweredName",
                self.handle => Handle, name.as_ptr() => *const c_char, &mut lowered => *mut *const c_char))?;
            Ok(if lowered.is_null() { String::new() } else { CStr::from_ptr(lowered).to_string_lossy().into_owned() })
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the signature is nvrtc.h's; the handle is live or null, and is not used again.
        let _ = unsafe { nvrtc!(self.library, "nvrtcDestroyProgram", &mut self.handle => *mut Handle) };
    }
}

/// Compilers read a stray NUL as white space, so it must not cut the text short.
fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

fn check(code: Result<c_int, CompileFailure>) -> Result<(), CompileFailure> {
    match code? {
        0 => Ok(()),
        code => Err(CompileFailure::Internal(format!("NVRTC failed with code {code}"))),
    }
}

fn internal(error: libloading::Error) -> CompileFailure {
    let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
    CompileFailure::Internal(format!("could not load NVRTC: {cause}"))
}
