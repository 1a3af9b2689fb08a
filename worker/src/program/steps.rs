//! Runs the steps that `nvcc --dryrun` lists, so that builds can share them.
//!
//! ```text
//! preprocess for the host ──► cudafe++ ─────────────────────┐
//! preprocess for the device ──► cicc ──► ptxas, fatbinary ──┴─► g++
//! ```
//!
//! Both preprocessors start from the [`Prelude`]. `cudafe++` and `g++` run once for all the builds that give them the same
//! input. If a step fails, or the list is not as expected, nvcc itself is run and has the last word.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use warpdiff_cuda::{CompileFailure, Toolkit};
use warpdiff_repro::{Bytes, Digest};
use warpdiff_sandbox::Policy;

use super::fatbin::{Fatbin, section_of};
use super::prelude::Prelude;
use super::{Builder, Folder, set};

/// Stands for the job's folders wherever builds, or jobs, are compared.
const ANY_FOLDER: &str = "/warpdiff";
/// Larger files are left to nvcc.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Beyond this much preprocessed text, a build keeps to one core and to one compiler's memory.
const MAX_BYTES_SIDE_BY_SIDE: usize = 3 << 20;
const MODULE_ID: &str = "--module_id_file_name";

pub(super) struct Compiled {
    pub log: String,
    /// The build's device code, if its object file holds another's.
    pub fatbin: Option<Fatbin>,
}

/// The log of a shared step, and the files that it made.
pub(super) type Shared = Result<(String, Vec<Bytes>), Stop>;

#[derive(Clone)]
pub(super) enum Stop {
    /// nvcc is to be run instead. With what the step that failed has said, if one has.
    LeftToNvcc(String),
    Failed(CompileFailure),
}

impl From<CompileFailure> for Stop {
    fn from(failure: CompileFailure) -> Self {
        Self::Failed(failure)
    }
}

fn expected<T>(found: Option<T>) -> Result<T, Stop> {
    found.ok_or(Stop::LeftToNvcc(String::new()))
}

/// Runs commands as nvcc does.
pub(super) struct Shell<'a> {
    builder: &'a Builder<'a>,
    toolkit: &'a Toolkit,
    folder: &'a Folder,
    began: Instant,
    pub environment: Vec<(&'a str, &'a str)>,
}

impl Builder<'_> {
    /// Does what `nvcc` does with these arguments, which keep its files in `folder`. After an error it has to be run.
    pub(super) fn in_steps(
        &self,
        toolkit: &Toolkit,
        folder: &Folder,
        source: &str,
        mut args: Vec<OsString>,
    ) -> Result<Result<Compiled, String>, CompileFailure> {
        args.push("--dryrun".into());
        let (began, policy) = (Instant::now(), self.nvcc_policy(toolkit, folder, args)?);
        let listing = self.run_since(began, "nvcc", policy)?.unwrap_or_default();
        let lines: Option<Vec<&str>> = listing.lines().map(|line| line.strip_prefix("#$ ")).collect();
        let lines = lines.unwrap_or_default();
        let environment: Vec<_> = lines.iter().map_while(|line| assignment(line)).collect();
        let steps = &lines[environment.len()..];
        match (Shell { builder: self, toolkit, folder, began, environment }).build(steps, source) {
            Ok(Compiled { log, fatbin }) => Ok(Ok(Compiled { log: self.tidy(&log)?, fatbin })),
            Err(Stop::LeftToNvcc(log)) => Ok(Err(log)),
            Err(Stop::Failed(failure)) => Err(failure),
        }
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').filter(|(name, _)| name.bytes().all(|letter| letter.is_ascii_uppercase() || letter == b'_'))
}

impl Shell<'_> {
    fn build(&self, steps: &[&str], source: &str) -> Result<Compiled, Stop> {
        match *steps {
            [for_host, front_end, for_device, ref device @ .., compile] if front_end.starts_with("cudafe++ ") => {
                let (mut log, text) = self.preprocess(for_host, source)?;
                let (code, id) = (self.file_of(front_end, "--gen_c_file_name")?, self.file_of(front_end, MODULE_ID)?);
                let (front_end_inputs, device_script) = (self.digest(&[front_end, &text]), device.join(" && "));
                let (for_host, ahead) = thread::scope(|scope| {
                    let ahead = (text.len() < MAX_BYTES_SIDE_BY_SIDE)
                        .then(|| scope.spawn(|| self.compile_ahead(for_device, &device_script, &id, source)));
                    (self.run_once(front_end, front_end_inputs, &[&code, &id]), ahead.and_then(|it| it.join().ok()))
                });
                log += &for_host?;
                log += &match ahead.transpose()? {
                    Some((log, own_id)) if Some(&own_id) == bytes_of(&id).as_ref() => log,
                    _ => self.preprocess(for_device, source)?.0 + &self.run(&device_script)?,
                };
                let host = self.compile_host(compile, device, front_end_inputs)?;
                Ok(Compiled { log: log + &host.log, ..host })
            }
            [preprocess, ref device @ ..] if device.iter().all(|step| !step.starts_with("cudafe++ ")) => {
                let log = self.preprocess(preprocess, source)?.0 + &self.run(&device.join(" && "))?;
                Ok(Compiled { log, fatbin: None })
            }
            _ => expected(None),
        }
    }

    /// g++'s step, once the device's have run.
    fn compile_host(&self, step: &str, device: &[&str], front_end_inputs: Digest) -> Result<Compiled, Stop> {
        let made = |option| expected(device.iter().find_map(|step| self.file_of(step, option).ok()));
        let (stub, fatbin) = (expected(text_of(&made("--stub_file_name")?))?, made("--create")?);
        // The source is preprocessed by now, so the target changes nothing.
        let options: Vec<&str> = step.split(' ').filter(|it| !it.starts_with("-D__CUDA_ARCH")).collect();
        let inputs = self.digest(&[&front_end_inputs.to_string(), &options.join(" "), &stub]);
        let (object, own) = (self.file_of(step, "-o")?, expected(bytes_of(&fatbin))?);
        // This leaves the device code that the object file was made with.
        let log = self.run_once(step, inputs, &[&object, &fatbin])?;
        let embedded = expected(bytes_of(&fatbin))?;
        if embedded == own {
            return Ok(Compiled { log, fatbin: None });
        }
        Ok(match section_of(&expected(bytes_of(&object))?, &embedded) {
            Some(section) => Compiled { log, fatbin: Some(Fatbin { section, code: own.into() }) },
            None => Compiled { log: self.run(step)?, fatbin: None },
        })
    }

    /// The device's steps need only the module's id from `cudafe++`, and cicc can nearly always work that out too.
    /// Answers the log, and the id that it chose.
    fn compile_ahead(
        &self,
        preprocess: &str,
        script: &str,
        id: &Path,
        source: &str,
    ) -> Result<(String, Vec<u8>), Stop> {
        let own = id.with_extension("own_id");
        let option = |path: &Path| format!("{MODULE_ID} \"{}\"", path.display());
        let script = script.replacen(&option(id), &format!("--gen_module_id_file {}", option(&own)), 1);
        let log = self.preprocess(preprocess, source)?.0 + &self.run(&script)?;
        Ok((log, expected(bytes_of(&own))?))
    }

    /// The log, and the output.
    fn preprocess(&self, step: &str, source: &str) -> Result<(String, String), Stop> {
        let (command, _) = expected(step.rsplit_once(&format!(" \"{source}\" -o ")))?;
        let (repro, output) = (self.builder.repro, self.file_of(step, "-o")?);
        let root = self.builder.tree()?.root().to_string_lossy();
        // A build file writes headers of its own, which may have any name.
        let is_known = repro.program().is_some_and(|spec| spec.build.is_none());
        let prelude = is_known.then(|| Prelude::of(&command.replace(&*root, ANY_FOLDER), self)).flatten();
        let Some(prelude) = prelude.filter(|it| !repro.files().keys().any(|file| it.has_namesake(file))) else {
            return Ok((self.run(step)?, expected(text_of(&output))?));
        };
        let log = self.run(&expected(prelude.shorten(step, &self.folder.0))?)?;
        let text = expected(text_of(&output).and_then(|text| prelude.complete(&text)))?;
        expected(fs::write(output, &text).ok())?;
        Ok((log, text))
    }

    /// Runs the step, or copies its outputs from the build that ran it on the same inputs.
    fn run_once(&self, step: &str, inputs: Digest, outputs: &[&Path]) -> Result<String, Stop> {
        let mut is_own = false;
        let (log, contents) = self.builder.steps.get_or_make(inputs, || {
            is_own = true;
            let log = self.run(step)?;
            Ok((log, expected(outputs.iter().map(|path| bytes_of(path).map(Bytes::from)).collect())?))
        })?;
        if !is_own {
            expected(outputs.iter().zip(contents).try_for_each(|(path, bytes)| fs::write(path, bytes)).ok())?;
        }
        Ok(log)
    }

    fn digest(&self, texts: &[&str]) -> Digest {
        let folder = format!("{}/", self.folder.0.display());
        let of_each = texts.iter().map(|text| match text.contains(&folder) {
            true => Digest::of(text.replace(&folder, ANY_FOLDER).as_bytes()).0,
            false => Digest::of(text.as_bytes()).0,
        });
        let toolkit = format!("{:?}", self.environment);
        Digest::of(&of_each.flatten().chain(toolkit.into_bytes()).collect::<Vec<u8>>())
    }

    /// The file in the build's folder that the step's last such option names.
    fn file_of(&self, step: &str, option: &str) -> Result<PathBuf, Stop> {
        let words = expected(shlex::split(step))?;
        let value = (0..words.len()).rev().find_map(|at| match words[at].strip_prefix(option)? {
            "" => words.get(at + 1).map(String::as_str),
            joined => joined.strip_prefix('='),
        });
        expected(value.and_then(|path| Some(self.folder.0.join(Path::new(path).file_name()?))))
    }

    fn policy(&self, script: &str, folder: &Folder) -> Result<Policy, CompileFailure> {
        let mut policy = self.builder.tool_policy(self.toolkit, folder)?;
        (policy.program, policy.args) = ("/bin/sh".into(), vec!["-c".into(), script.into()]);
        self.environment.iter().for_each(|(name, value)| set(&mut policy, name, value));
        Ok(policy)
    }

    fn run(&self, script: &str) -> Result<String, Stop> {
        match self.builder.run_since(self.began, "nvcc", self.policy(script, self.folder)?) {
            Err(CompileFailure::TimedOut) => Err(CompileFailure::TimedOut.into()),
            ended => expected(ended.ok())?.map_err(Stop::LeftToNvcc),
        }
    }

    /// Runs it in an empty folder, with no leave to read the job's files, and answers what it wrote to these.
    pub fn run_apart<const N: usize>(&self, script: &str, outputs: [&str; N]) -> Option<[String; N]> {
        let folder = self.builder.folder().ok()?;
        let policy = self.builder.apart(self.policy(script, &folder).ok()?, &folder).ok()?;
        // A warning would be lost to every later build.
        self.builder.run_since(self.began, "nvcc", policy).ok()?.ok().filter(String::is_empty)?;
        outputs.iter().map(|name| text_of(&folder.join(name))).collect::<Option<Vec<_>>>()?.try_into().ok()
    }
}

fn bytes_of(path: &Path) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|file| file.len() <= MAX_FILE_BYTES).and_then(|_| fs::read(path).ok())
}

fn text_of(path: &Path) -> Option<String> {
    String::from_utf8(bytes_of(path)?).ok()
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSection};
    use warpdiff_cuda::Toolkits;
    use warpdiff_repro::Repro;
    use warpdiff_sandbox::Sandbox;

    use super::*;
    use crate::child::Children;

    const SOURCE: &str = r#"
        #include <cassert>
        #include <cstdio>
        #include <utility>
        namespace { __managed__ int total; }
        template <class T> __global__ void k(T* x) {
          int unused;
          T* own = new T[2];
          for (int i : {1, 2}) own[i - 1] = sinpi(x[i]) + std::pow(x[0], i) + __builtin_fabsf(x[i]) + min(i, N);
          assert(own[0] != INFINITY);
          atomicAdd(&total, __shfl_xor_sync(~0u, printf("%f %d", own[1], __CUDACC_VER_MAJOR__), 1));
        }
        int main() {
          auto [a, b] = std::pair<float, int>(rsqrtf(2), abs(-1));
          k<<<b, a, 0, cudaStreamPerThread>>>((float*)malloc(8));
          return cudaDeviceSynchronize();
        }"#;

    #[test]
    fn the_steps_make_what_nvcc_makes_and_targets_share_the_host_half() {
        let files = [("main.cu".to_owned(), Bytes::from(SOURCE))].into();
        let repro = Repro::from_toml("source = 'main.cu'", files).unwrap();
        let (toolkits, children) = (Toolkits::discover(), Children::new(Sandbox::confined().unwrap(), "unused".into()));
        let builder = Builder::new(&repro, children);
        for (version, options) in [
            ("13.0", "-arch=sm_75 -c -lineinfo"),
            ("13.5", "-arch=sm_90 -ptx -G"),
            ("12.4", "-arch=sm_90 -c --default-stream=per-thread -DNDEBUG"),
        ] {
            let toolkit = toolkits.choose(version, true, None).expect("`scripts/test` fetches the toolkits");
            let folder = builder.folder().unwrap();
            let args = |options: &str| {
                let line = format!("{options} -DN=3 --keep --keep-dir {0} -o {0}/out main.cu", folder.0.display());
                line.split(' ').map(OsString::from).collect::<Vec<_>>()
            };
            let made = |log: String| (log, fs::read(folder.join("out")).unwrap());
            let ours = made(builder.in_steps(toolkit, &folder, "main.cu", args(options)).unwrap().unwrap().log);
            assert!(folder.join("prelude-macros.h").exists() && ours.0.contains("\"unused\""), "{}", ours.0);
            assert!(ours == made(builder.nvcc(toolkit, &folder, args(options)).unwrap().unwrap()), "{options}");
            if options.contains("sm_75") {
                let (builder, folder) = (&builder, &folder);
                let shell = Shell { builder, toolkit, folder, began: Instant::now(), environment: Vec::new() };
                let copy = format!("cat {}/main.cu > copy", builder.tree().unwrap().sources().display());
                assert!(shell.run_apart(&copy, ["copy"]).is_none() && shell.run_apart("true > a", ["a"]).is_some());
                assert!(shell.run(&copy.replace(" > copy", "")).is_ok_and(|text| text.contains("main()")));

                let newer = args(&options.replace("sm_75", "sm_90"));
                assert!(ours == made(builder.in_steps(toolkit, folder, "main.cu", newer).unwrap().unwrap().log));
                assert!(text_of(&folder.join("main.ptx")).unwrap().contains(".target sm_90"));
            }
        }
    }

    /// Whether the second target shared the first's compile. Either way it must end with the sections that nvcc gives it.
    fn second_target_shares(version: &str, flags: &str, addition: &str) -> bool {
        let source = format!("__global__ void k(int* x) {{ *x = __CUDACC_VER_MAJOR__; }}\n{addition}");
        let repro = Repro::from_toml("source = 'main.cu'", [("main.cu".to_owned(), Bytes::from(&*source))].into());
        let (repro, toolkits) = (repro.unwrap(), Toolkits::discover());
        let builder = Builder::new(&repro, Children::new(Sandbox::confined().unwrap(), "unused".into()));
        let (toolkit, folder) = (toolkits.choose(version, true, None).unwrap(), builder.folder().unwrap());
        let args = |arch: &str| {
            let line = format!("-arch={arch} {flags} --keep --keep-dir {0} -o {0}/out main.cu", folder.0.display());
            line.split(' ').map(OsString::from).collect::<Vec<_>>()
        };
        let made = || Bytes::from(fs::read(folder.join("out")).unwrap());
        let in_steps = |arch| builder.in_steps(toolkit, &folder, "main.cu", args(arch)).unwrap().unwrap().fatbin;
        assert!(in_steps("sm_75").is_none());
        let (first, fatbin) = (made(), in_steps("sm_90"));
        let ours = fatbin.as_ref().map_or_else(made, |fatbin| builder.embed(toolkit, &made(), fatbin).unwrap());
        builder.nvcc(toolkit, &folder, args("sm_90")).unwrap().unwrap();
        let loaded = |object: &Bytes| -> Vec<_> {
            let file = object::File::parse(&**object).unwrap();
            let sections = file.sections().filter(|it| it.kind() != object::SectionKind::Metadata);
            sections.map(|it| (it.name().unwrap().to_owned(), it.data().unwrap().to_vec())).collect()
        };
        assert!(loaded(&ours) == loaded(&made()) && loaded(&ours) != loaded(&first), "{version} {flags}");
        fatbin.is_some()
    }

    #[test]
    fn a_target_gets_its_own_device_code_into_the_shared_object_file() {
        assert!(second_target_shares("12.4", "-c", "") && second_target_shares("13.5", "-dc", ""));
        let own_data = r#"asm(".section .nv_fatbin, \"a\"; .quad 7; .text");"#;
        assert!(!second_target_shares("13.0", "-c", &format!("#ifndef __CUDA_ARCH__\n{own_data}\n#endif")));
    }
}
