//! The captured kernel as a repro names it: in the program's own source if NVRTC can compile that, else in its PTX.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use warpdiff_cuda::{CompileRequest, Toolkit, demangle, split_list, without_parameters};
use warpdiff_repro::judge::Point;
use warpdiff_repro::{Element, ParameterKind, Repro, ReproError};
use warpdiff_runtime::Snapshot;
use warpdiff_syntax::ptx::directive;

use crate::child::Children;

const CUDA_FILE: &str = "kernel.cu";
const PTX_FILE: &str = "kernel.ptx";

pub(super) struct CapturedKernel {
    /// `source`, `kernel`, `files` and what else goes with them.
    pub fields: Map<String, Value>,
    /// Each one's name and kind.
    pub parameters: Vec<(String, ParameterKind)>,
    pub variables: Vec<Variable>,
    pub notes: Vec<String>,
}

/// One that the kernel uses.
pub(super) struct Variable {
    /// Among the snapshot's.
    pub region: usize,
    pub name: String,
    pub element: Option<Element>,
    pub is_constant: bool,
}

/// The CUDA C++ that the kernel may be in.
pub(super) struct Source {
    name: String,
    text: String,
    files: Value,
    flags: Vec<String>,
}

impl Source {
    pub fn of_program(program: &Repro, point: &Point) -> Result<Self, ReproError> {
        let (name, mut files) = (program.source_name().to_owned(), program.to_json()["files"].take());
        if let (Some(files), Some(spec)) = (files.as_object_mut(), program.program()) {
            files.retain(|file, _| !spec.files.contains_key(file) || *file == name);
        }
        let flags = program.flags_at(&point.flags, point.block, &point.params)?;
        Ok(Self { text: program.files()[&name].text().into_owned(), name, files, flags })
    }

    /// The latest of those that a script compiled which has the kernel's name.
    pub fn of_script(compiled: &[(String, Vec<String>)], entry: &str) -> Option<Self> {
        let declaration = demangle(entry);
        let name = identifiers(without_parameters(&declaration).split('<').next()?).last()?;
        let (text, flags) = compiled.iter().rfind(|(text, _)| identifiers(text).any(|word| word == name))?.clone();
        Some(Self { name: CUDA_FILE.to_owned(), files: json!({ CUDA_FILE: text }), text, flags })
    }
}

impl CapturedKernel {
    pub fn find(
        children: &Children,
        toolkit: &Toolkit,
        source: Option<Source>,
        point: &Point,
        snapshot: &Snapshot,
        ptx: &str,
    ) -> Self {
        let mut variables = variables(source.as_ref().map_or("", |it| &it.text), snapshot, ptx);
        let Some(Source { name: source, files, flags, .. }) = source else {
            return Self::in_ptx(
                snapshot,
                ptx,
                variables,
                "The kernel has no CUDA C++ of the script's own, so the repro holds its PTX.".into(),
            );
        };
        let declaration = demangle(&snapshot.launch.kernel);
        let symbols: Vec<String> = variables.iter().map(|variable| source_name(&variable.name)).collect();
        let mut complaint = String::new();
        // The name alone if that is enough, and with its parameters for an overload.
        for kernel in [without_parameters(&declaration), &declaration] {
            let mut fields = json!({ "source": source, "kernel": kernel, "files": files });
            if let Some(flags) = shlex::try_join(flags.iter().map(String::as_str)).ok().filter(|_| !flags.is_empty()) {
                fields["flags"] = flags.into();
            }
            let compiled = prepared(fields.clone(), &symbols).map_err(|why| why.to_string()).and_then(|repro| {
                let request = CompileRequest {
                    files: repro.files().clone(),
                    source: repro.source_name().to_owned(),
                    kernel: Some(kernel.to_owned()),
                    symbols: symbols.clone(),
                    arch: point.arch.clone(),
                    flags: flags.clone(),
                    signature: true,
                };
                Ok((
                    repro,
                    children.compile(toolkit, &request).map_err(|why| why.to_string())?.signature.unwrap_or_default(),
                ))
            });
            match compiled {
                Ok((repro, signature))
                    if signature
                        .parameters
                        .iter()
                        .map(|it| it.size)
                        .eq(snapshot.parameters.iter().map(|it| it.len())) =>
                {
                    variables.iter_mut().zip(symbols).for_each(|(variable, name)| variable.name = name);
                    let parameters =
                        named(&repro.to_json()["args"], signature.parameters.iter().map(|it| it.kind).collect());
                    return Self { fields: table(fields), parameters, variables, notes: Vec::new() };
                }
                Ok(_) => complaint = "its parameters have other sizes there".into(),
                Err(log) if complaint.is_empty() => {
                    complaint = log
                        .lines()
                        .find(|line| line.contains("error"))
                        .or(log.lines().next())
                        .unwrap_or_default()
                        .into();
                }
                Err(_) => {}
            }
        }
        let complaint = &complaint[..complaint.floor_char_boundary(200)];
        let note = format!(
            "NVRTC cannot compile this kernel apart from its program ({complaint}), so the repro holds nvcc's PTX, at the launch's own shape."
        );
        Self::in_ptx(snapshot, ptx, variables, note)
    }

    fn in_ptx(snapshot: &Snapshot, ptx: &str, variables: Vec<Variable>, note: String) -> Self {
        let entry = &snapshot.launch.kernel;
        let target =
            directive(ptx, ".target").and_then(|at| identifiers(&ptx[at]).find(|word| word.starts_with("sm_")));
        let fields = json!({ "source": PTX_FILE, "kernel": entry, "arch": [target], "files": { PTX_FILE: ptx } });
        let kinds = declared_kinds(&demangle(entry)).filter(|kinds| kinds.len() == snapshot.parameters.len());
        let kinds = kinds.unwrap_or_else(|| vec![ParameterKind::Opaque; snapshot.parameters.len()]);
        Self { fields: table(fields), parameters: named(&Value::Null, kinds), variables, notes: vec![note] }
    }

    pub fn is_ptx(&self) -> bool {
        self.fields["source"] == PTX_FILE
    }
}

fn table(fields: Value) -> Map<String, Value> {
    if let Value::Object(fields) = fields { fields } else { Map::new() }
}

/// As the compiler must see it: without the host code, and with the symbols kept.
fn prepared(mut fields: Value, symbols: &[String]) -> Result<Repro, ReproError> {
    fields["symbols"] = symbols.iter().map(|name| json!({ "name": name, "type": "u8", "len": 1 })).collect();
    Ok(warpdiff_paste::prepare(&Repro::from_json(fields)?)?.repro)
}

/// `args` is what was read of the kernel's text, if anything.
fn named(args: &Value, kinds: Vec<ParameterKind>) -> Vec<(String, ParameterKind)> {
    let args = args.as_array().filter(|args| args.len() == kinds.len());
    let name = |at: usize| args.and_then(|args| args[at]["name"].as_str()).map_or(format!("arg{at}"), str::to_owned);
    kinds.into_iter().enumerate().map(|(at, kind)| (name(at), kind)).collect()
}

/// `float`, `const float` or `float4`.
fn element_of(spelling: &str) -> Option<Element> {
    let words = spelling.split_whitespace().filter(|word| !["const", "volatile", "restrict", "static"].contains(word));
    let name = words.filter(|word| !word.ends_with("__")).collect::<Vec<_>>().join(" ");
    Element::parse(&name).or_else(|| Element::parse(name.strip_suffix(['2', '3', '4'])?))
}

/// From a demangled name.
fn declared_kinds(declaration: &str) -> Option<Vec<ParameterKind>> {
    let list = declaration.strip_prefix(without_parameters(declaration))?.strip_prefix('(')?.strip_suffix(')')?;
    let kind = |spelling: &str| match spelling.trim_end_matches(" const").strip_suffix('*') {
        Some(pointee) => ParameterKind::Pointer(element_of(pointee)),
        None => Element::parse(spelling).map_or(ParameterKind::Aggregate(element_of(spelling)), ParameterKind::Scalar),
    };
    Some(split_list(list).into_iter().map(kind).collect())
}

/// Without the namespaces that nvcc makes up for what is `static`.
fn source_name(mangled: &str) -> String {
    let name = demangle(mangled);
    name.split("::")
        .filter(|part| !part.starts_with("_INTERNAL_") && !part.starts_with("_GLOBAL__N_"))
        .collect::<Vec<_>>()
        .join("::")
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
}

/// Those that the kernel's body names, or any device function's.
fn variables(source: &str, snapshot: &Snapshot, ptx: &str) -> Vec<Variable> {
    let (mut used, mut constant, mut in_reach) = (HashSet::new(), HashSet::new(), false);
    for line in ptx.lines() {
        if line.starts_with('.') {
            in_reach = line.contains(".func") || line.contains(&format!(".entry {}(", snapshot.launch.kernel));
            constant.extend(identifiers(line).filter(|_| line.contains(".const ")));
        } else if in_reach {
            used.extend(identifiers(line));
        }
    }
    let variable = |(region, name): (usize, &str)| Variable {
        region,
        name: name.to_owned(),
        element: declared_element(source, source_name(name).rsplit("::").next().unwrap_or_default()),
        is_constant: constant.contains(name),
    };
    let all = snapshot.regions.iter().enumerate().filter_map(|(at, region)| Some((at, region.variable.as_deref()?)));
    all.filter(|(_, name)| used.contains(name)).map(variable).collect()
}

/// PTX declares every array as bytes, so the type is read from the source's own declaration.
fn declared_element(source: &str, name: &str) -> Option<Element> {
    let mut declarations = source
        .lines()
        .filter(|line| ["__device__", "__constant__", "__managed__"].iter().any(|word| line.contains(word)));
    declarations.find_map(|line| {
        let words: Vec<&str> = identifiers(line).filter(|word| !word.is_empty()).collect();
        element_of(&words[..words.iter().position(|word| *word == name)?].join(" ")).filter(|_| !line.contains('*'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demangled_name_tells_the_kinds_of_its_parameters() {
        use ParameterKind::{Aggregate, Pointer, Scalar};
        let kinds = declared_kinds("ns::k<P<int, 2> >(float2 const*, P<int, 2>, unsigned int, Node*)").unwrap();
        assert_eq!(kinds, [Pointer(Some(Element::F32)), Aggregate(None), Scalar(Element::U32), Pointer(None)]);
        assert_eq!(declared_kinds("plain_c_name"), None);
    }
}
