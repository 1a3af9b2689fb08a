//! The device code inside a host's object file. It is all that differs between targets, so they share one compile, and
//! each has its own put in afterwards.

use std::ffi::OsString;
use std::fs;

use object::{Object, ObjectSection};
use warpdiff_cuda::{CompileFailure, Toolkit};
use warpdiff_repro::Bytes;

use super::Builder;

/// The second is for relocatable code.
const SECTIONS: [&str; 2] = [".nv_fatbin", "__nv_relfatbin"];

/// A build's device code, and the section of another build's object file whose contents it is to replace.
#[derive(Clone)]
pub(super) struct Fatbin {
    pub section: &'static str,
    pub code: Bytes,
}

/// None if the object file keeps this code in some other way, or has more in the same section.
pub(super) fn section_of(object: &[u8], code: &[u8]) -> Option<&'static str> {
    let file = object::File::parse(object).ok()?;
    SECTIONS.into_iter().find(|name| file.section_by_name(name).is_some_and(|section| section.data() == Ok(code)))
}

impl Builder<'_> {
    pub(super) fn embed(&self, toolkit: &Toolkit, object: &Bytes, fatbin: &Fatbin) -> Result<Bytes, CompileFailure> {
        let folder = self.folder()?;
        let (path, mut option) = (folder.join("code"), OsString::from(format!("--update-section={}=", fatbin.section)));
        fs::write(&path, &fatbin.code)?;
        option.push(path);
        self.objcopy(toolkit, &folder, object, vec![option])
    }
}
