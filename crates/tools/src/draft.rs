//! A repro being edited into another.

use serde_json::{Map, Value};
use warpdiff_repro::{Library, Repro, ReproError};

use crate::points::Coordinates;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Draft {
    pub fields: Map<String, Value>,
    is_program: bool,
}

impl Draft {
    pub fn of(repro: &Repro) -> Self {
        let fields = if let Value::Object(fields) = repro.to_json() { fields } else { Map::new() };
        let mut draft = Self { fields, is_program: repro.is_program() };
        // A source in another encoding would be base64.
        draft.set_file(repro.source_name(), repro.files()[repro.source_name()].text().into_owned());
        draft
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    pub fn file(&self, name: &str) -> &str {
        self.fields["files"][name].as_str().unwrap_or_default()
    }

    /// The table at a JSON pointer.
    pub fn table(&mut self, pointer: &str) -> Option<&mut Map<String, Value>> {
        let (key, rest) = pointer[1..].split_at(pointer[1..].find('/')?);
        self.fields.get_mut(key)?.pointer_mut(rest)?.as_object_mut()
    }

    /// Drops the files that no field names, and no file that is kept mentions.
    pub fn drop_unused_files(&mut self) {
        let Some(Value::Object(mut files)) = self.fields.shift_remove("files") else { return };
        let (mut kept, mut unscanned) = (Map::new(), vec![Value::from(self.fields.clone()).to_string()]);
        while let Some(text) = unscanned.pop() {
            let is_mentioned = |name: &String| text.contains(name.rsplit('/').next().unwrap_or(name));
            let (used, unused): (Map<_, _>, _) = files.into_iter().partition(|(name, _)| is_mentioned(name));
            unscanned.extend(used.values().filter_map(|contents| contents.as_str().map(str::to_owned)));
            kept.extend(used);
            files = unused;
        }
        self.set("files", kept);
    }

    pub fn set_file(&mut self, name: &str, text: String) {
        self.fields["files"][name] = text.into();
    }

    /// Narrows each axis to its values at these places, the first of which becomes the baseline.
    pub fn pin(&mut self, places: &[&Coordinates]) {
        let values = |read: &dyn Fn(&Coordinates) -> Option<Value>| {
            let mut distinct = Vec::new();
            for value in places.iter().filter_map(|place| read(place)) {
                if !distinct.contains(&value) {
                    distinct.push(value);
                }
            }
            distinct
        };
        let launched = !self.is_program;
        let shape = |text: &str| text.parse::<u32>().map_or_else(|_| text.into(), Value::from);
        let axes = [
            ("toolkit", values(&|place| Some(place.toolkit.as_str().into()))),
            ("arch", values(&|place| Some(place.arch.as_str().into()))),
            ("flags", values(&|place| Some(place.flags.as_str().into()))),
            ("block", values(&|place| launched.then(|| shape(&place.block)))),
            ("warp_size", values(&|place| place.warp_size.map(Value::from))),
        ];
        for (key, values) in axes.into_iter().filter(|(_, values)| !values.is_empty()) {
            self.set(key, values);
        }
        let versions = |library: Library| values(&|place| Some(place.libraries.get(&library)?.as_str().into()));
        let libraries = Library::ALL.map(|library| (library.name().to_owned(), versions(library)));
        let named = libraries.into_iter().filter(|(_, versions)| !versions.is_empty());
        let named: Map<String, Value> = named.map(|(name, versions)| (name, versions.into())).collect();
        if !named.is_empty() {
            self.set("libraries", named);
        }
        let packages = places.iter().flat_map(|place| place.packages.keys());
        let versions = |name: &String| values(&|place| Some(place.packages.get(name)?.as_str().into()));
        let packages: Map<String, Value> = packages.map(|name| (name.clone(), versions(name).into())).collect();
        if !packages.is_empty() {
            self.set("packages", packages);
        }
        self.fields.shift_remove("block_found");
        for name in places.iter().flat_map(|place| place.params.keys()) {
            if let Some(param) = self.fields.get_mut("params").and_then(|params| params.get_mut(name)) {
                *param = values(&|place| place.params.get(name).map(|&value| value.into())).into();
            }
        }
    }

    pub fn finish(&self) -> Result<Repro, ReproError> {
        Repro::from_json(self.fields.clone().into())
    }
}

/// Calls `visit` on each table that describes an argument, a field or a symbol, with its JSON pointer.
pub(crate) fn each_argument(fields: &Map<String, Value>, visit: &mut dyn FnMut(&str, &Map<String, Value>)) {
    fn walk(value: &Value, pointer: &str, visit: &mut dyn FnMut(&str, &Map<String, Value>)) {
        let items: Vec<(String, &Value)> = match value {
            Value::Array(items) => items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
            Value::Object(named) => {
                named.iter().map(|(name, item)| (name.replace('~', "~0").replace('/', "~1"), item)).collect()
            }
            _ => Vec::new(),
        };
        for (key, table) in items.into_iter().filter_map(|(key, item)| Some((key, item.as_object()?))) {
            visit(&format!("{pointer}/{key}"), table);
            for (inner, members) in ["fields", "value"].into_iter().filter_map(|key| table.get_key_value(key)) {
                walk(members, &format!("{pointer}/{key}/{inner}"), visit);
            }
        }
    }
    for (key, list) in ["args", "symbols"].into_iter().filter_map(|key| fields.get_key_value(key)) {
        walk(list, &format!("/{key}"), visit);
    }
}
