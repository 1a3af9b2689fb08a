//! One thing to run: a kernel `probe(input, output)` over rows of 64-bit words, a word for each thread.

use std::cell::LazyCell;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use warpdiff_cuda::{CompileRequest, Compiled, DEFAULT_TOOLKIT, Toolkit, Toolkits};

use crate::forms::{self, Form};
use crate::kernels::Kernel;

#[derive(Clone, Debug)]
pub enum Case {
    Form(Form),
    Kernel(Kernel),
}

/// The default toolkit if it is installed, else the newest.
pub(crate) fn toolkit() -> Result<&'static Toolkit> {
    static TOOLKITS: LazyLock<Toolkits> = LazyLock::new(Toolkits::discover);
    let chosen = TOOLKITS.find(DEFAULT_TOOLKIT).or(TOOLKITS.all().last());
    chosen.with_context(|| format!("the random kernels need a toolkit: run `warpdiff toolkit add {DEFAULT_TOOLKIT}`"))
}

impl Case {
    pub fn forms() -> Vec<Case> {
        forms::all().into_iter().map(Case::Form).collect()
    }

    pub fn kernels(seeds: std::ops::Range<u64>) -> Vec<Case> {
        seeds.map(|seed| Case::Kernel(Kernel { seed })).collect()
    }

    /// A case for each name.
    pub fn named(names: &[&str]) -> Result<Vec<Case>> {
        let forms = LazyCell::new(forms::all);
        let find = |name: &str| match name.strip_prefix("kernel ") {
            Some(seed) => Some(Case::Kernel(Kernel { seed: seed.parse().ok()? })),
            None => forms.iter().find(|form| form.name == name).cloned().map(Case::Form),
        };
        names.iter().map(|name| find(name).with_context(|| format!("no case is named `{name}`"))).collect()
    }

    pub fn name(&self) -> String {
        match self {
            Case::Form(form) => form.name.clone(),
            Case::Kernel(kernel) => format!("kernel {}", kernel.seed),
        }
    }

    /// PTX for a form, CUDA C++ for a kernel.
    pub fn source(&self) -> String {
        match self {
            Case::Form(form) => form.ptx(),
            Case::Kernel(kernel) => kernel.source(),
        }
    }

    pub fn threads(&self) -> usize {
        match self {
            Case::Form(form) => form.threads,
            Case::Kernel(_) => Kernel::THREADS,
        }
    }

    pub fn input(&self) -> Vec<u64> {
        match self {
            Case::Form(form) => form.input(),
            Case::Kernel(kernel) => kernel.input(),
        }
    }

    pub(crate) fn output_bytes(&self) -> usize {
        8 * match self {
            Case::Form(form) => form.output_words(),
            Case::Kernel(_) => Kernel::OUTPUT_WORDS,
        }
    }
}

impl Kernel {
    /// `arch` is `sm_90`, or `compute_90` for PTX alone.
    pub(crate) fn compile(&self, arch: &str, more_flags: &[&'static str]) -> Result<Compiled> {
        let flags = self.flags().chain(more_flags.iter().copied()).map(String::from).collect();
        Ok(toolkit()?.compile(&CompileRequest { flags, ..CompileRequest::of_text(&self.source(), arch) })?)
    }
}
