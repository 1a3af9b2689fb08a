//! A loaded cubin or PTX, with its variables as they were before any launch.

use std::collections::BTreeSet;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{CUdeviceptr, CUfunction, CUmodule};
use object::{Object, ObjectSymbol, SymbolKind};

use super::api::{DriverError, cu};
use super::{Card, GpuFailure, GpuFailureKind, Image, memory};

const LOG_SIZE: usize = 16 << 10;

pub(super) struct Module {
    pub(super) image: Image,
    /// Whether its kernels can call `malloc`.
    pub(super) uses_heap: bool,
    handle: CUmodule,
    initial: Vec<(CUdeviceptr, Vec<u8>)>,
}

impl Module {
    pub(super) fn load(image: &Image, card: &Card) -> Result<Self, GpuFailure> {
        let mut log = vec![0u8; LOG_SIZE];
        let mut options = vec![
            (CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().expose_provenance()),
            (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_SIZE),
        ];
        let (Image::Cubin(code) | Image::Ptx(code, _)) = image;
        if let Image::Ptx(_, jit) = image {
            options.extend(jit.max_registers.map(|most| (CU_JIT_MAX_REGISTERS, most as usize)));
            let level = if jit.debug { Some(0) } else { jit.optimization };
            options.extend(level.map(|level| (CU_JIT_OPTIMIZATION_LEVEL, level as usize)));
            options.extend(jit.debug.then_some((CU_JIT_GENERATE_DEBUG_INFO, 1)));
        }
        let (mut names, mut values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
        let mut terminated = match image {
            Image::Ptx(ptx, jit) if !jit.fmad => crate::ptxas::without_contraction(&ptx.text()).into_bytes(),
            _ => code.to_vec(),
        };
        terminated.push(0);
        let mut handle = null_mut();
        // SAFETY: the image ends in a NUL, the two lists are equally long, and the log has the size that they state.
        let loaded = unsafe {
            let values = values.as_mut_ptr().cast::<*mut c_void>();
            cu!(cuModuleLoadDataEx(
                &mut handle,
                terminated.as_ptr().cast(),
                names.len() as u32,
                names.as_mut_ptr(),
                values
            ))
        };
        loaded.map_err(|error| {
            explain(error, image, card, String::from_utf8_lossy(&log).trim_end_matches('\0').trim())
        })?;

        let names = declared_names(image);
        let mut module =
            Self { image: image.clone(), uses_heap: names.contains("malloc"), handle, initial: Vec::new() };
        for name in &names {
            if let Some((address, size)) = module.variable(name)? {
                module.initial.push((address, memory::download(address, size)?));
            }
        }
        Ok(module)
    }

    pub(super) fn function(&self, name: &str) -> Result<CUfunction, DriverError> {
        let (name, mut function) = (CString::new(name).unwrap_or_default(), null_mut());
        // SAFETY: the module is loaded, and both pointers are to live locals.
        unsafe { cu!(cuModuleGetFunction(&mut function, self.handle, name.as_ptr())) }.map(|()| function)
    }

    /// The address and size of a `__device__` or `__constant__` variable.
    pub(super) fn variable(&self, name: &str) -> Result<Option<(CUdeviceptr, usize)>, DriverError> {
        let (name, mut address, mut size) = (CString::new(name).unwrap_or_default(), 0, 0);
        // SAFETY: the module is loaded, and the pointers are to live locals.
        match unsafe { cu!(cuModuleGetGlobal_v2(&mut address, &mut size, self.handle, name.as_ptr())) } {
            Err(error) if error.is_any(&[CUDA_ERROR_NOT_FOUND, CUDA_ERROR_INVALID_VALUE]) => Ok(None),
            found => found.map(|()| Some((address, size))),
        }
    }

    /// Far cheaper than loading it again, which for PTX would mean another run of the JIT.
    pub(super) fn restore_variables(&self) -> Result<(), DriverError> {
        self.initial.iter().try_for_each(|(address, bytes)| memory::upload(*address, bytes))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the module is loaded, and is not used again.
        let _ = unsafe { cu!(cuModuleUnload(self.handle)) };
    }
}

/// Names that include all of the image's variables and imports. The driver has no call that lists them.
fn declared_names(image: &Image) -> BTreeSet<String> {
    match image {
        Image::Cubin(cubin) => {
            let Ok(file) = object::File::parse(&cubin[..]) else { return BTreeSet::new() };
            let symbols = file.symbols().filter(|symbol| symbol.kind() != SymbolKind::Section);
            symbols
                .filter_map(|symbol| symbol.name().ok())
                .filter(|name| !name.starts_with('.'))
                .map(String::from)
                .collect()
        }
        Image::Ptx(ptx, _) => {
            let text = ptx.text();
            let declares =
                |line: &&str| line.split_whitespace().any(|word| [".global", ".const", ".extern"].contains(&word));
            let heads = text.lines().filter(declares).filter_map(|line| line.split('=').next());
            let words = heads.flat_map(|head| head.split(|c: char| !c.is_ascii_alphanumeric() && !"_$.%".contains(c)));
            words.filter(|word| word.starts_with(|c: char| c != '.' && !c.is_ascii_digit())).map(String::from).collect()
        }
    }
}

fn explain(error: DriverError, image: &Image, card: &Card, log: &str) -> GpuFailure {
    let not_for_here = [
        CUDA_ERROR_NO_BINARY_FOR_GPU,
        CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
        CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
        CUDA_ERROR_JIT_COMPILATION_DISABLED,
    ];
    let malformed = error.is_any(&[CUDA_ERROR_INVALID_PTX, CUDA_ERROR_INVALID_IMAGE, CUDA_ERROR_INVALID_SOURCE]);
    let kind = match image {
        _ if error.is_any(&not_for_here) => GpuFailureKind::NotLoadable,
        Image::Ptx(ptx, _) if malformed && crate::ptxas::runs_on(&ptx.text(), card.sm) => GpuFailureKind::BadPtx,
        _ if malformed => GpuFailureKind::NotLoadable,
        _ => return error.into(),
    };
    let mut failure = error.as_failure(kind);
    if kind == GpuFailureKind::NotLoadable {
        let (major, minor) = card.cuda;
        failure.message += &format!(" (the card is sm_{}, and its driver runs up to CUDA {major}.{minor})", card.sm);
    }
    if !log.is_empty() {
        failure.message += &format!("\n{log}");
    }
    failure
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_imports_are_among_the_declared_names() {
        let ptx = ".extern .func (.param .b64 result) malloc\n.visible .global .align 4 .u32 count = 7;\n\
                   .const .b8 table[16];\n\tld.global.u32 %r1, [other];";
        let names = declared_names(&Image::Ptx(ptx.into(), crate::JitOptions::default()));
        assert_eq!(Vec::from_iter(names), ["count", "malloc", "result", "table"]);
    }
}
