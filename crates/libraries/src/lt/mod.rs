//! cuBLASLt: its descriptors, each a table of attributes.

mod epilogue;
mod matmul;

use std::collections::BTreeMap;

use crate::Answer;
use crate::array::{Array, Batching, Layout};
use crate::blas::{self, INVALID_VALUE, NOT_INITIALIZED, NOT_SUPPORTED};
use crate::call::{Call, Done, Stop, refuse, require};
use crate::functions::{Library, Row};
use crate::number::Type;

pub(crate) const LIBRARY: Library =
    Library { prefix: "cublasLt", rows: &[ROWS, matmul::ROWS, blas::COMMON], ..blas::LIBRARY };

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("Create", "out", |call| call.new_pointer().and_then(|handle| call.put("out", &handle.to_le_bytes()))),
    ("Destroy", "handle", |call| check_handle(call)),
    ("GetVersion", "", |call| {
        call.answer = Answer::Value(blas::version(call).into());
        Ok(())
    }),
    // A parameter that is named by a number is that attribute's first value.
    ("MatrixLayoutCreate", "out 0 2 3 4", create),
    ("MatrixLayoutInit_internal", "place size 0 2 3 4", create),
    ("MatmulDescCreate", "out 0 1", create),
    ("MatmulDescInit_internal", "place size 0 1", create),
    ("MatrixTransformDescCreate", "out 0", create),
    ("MatrixTransformDescInit_internal", "place size 0", create),
    ("MatmulPreferenceCreate", "out", create),
    ("MatmulPreferenceInit_internal", "place size", create),
    ("MatrixLayoutDestroy MatmulDescDestroy MatrixTransformDescDestroy MatmulPreferenceDestroy", "descriptor", |call| {
        call.state.descriptors.remove(&call.word("descriptor"));
        Ok(())
    }),
    ("MatrixLayoutSetAttribute MatmulDescSetAttribute MatrixTransformDescSetAttribute MatmulPreferenceSetAttribute",
        "descriptor attribute value size", set),
    ("MatrixLayoutGetAttribute MatmulDescGetAttribute MatrixTransformDescGetAttribute MatmulPreferenceGetAttribute",
        "descriptor attribute value size written", get),
];

/// A kind of descriptor: its attributes of 1, 4 and 8 bytes, and the defaults that are not zero.
struct Schema {
    name: &'static str,
    attributes: [&'static [u8]; 3],
    defaults: &'static [(u8, u64)],
}

const UNSET_TYPE: u64 = u32::MAX as u64;

const LAYOUT: Schema =
    Schema { name: "MatrixLayout", attributes: [&[], &[0, 1, 5, 8], &[2, 3, 4, 6, 7]], defaults: &[(5, 1)] };
const MATMUL: Schema = Schema {
    name: "MatmulDesc",
    attributes: [
        &[25],
        &[0, 1, 2, 3, 4, 5, 6, 7, 15, 16, 22, 26, 31, 32, 33, 34, 35, 37],
        &[8, 10, 11, 12, 13, 14, 17, 18, 19, 20, 21, 23, 24, 36],
    ],
    defaults: &[(6, 2), (7, 1), (22, UNSET_TYPE), (26, UNSET_TYPE)],
};
const TRANSFORM: Schema = Schema { name: "MatrixTransformDesc", attributes: [&[], &[0, 1, 2, 3], &[]], defaults: &[] };
const PREFERENCE: Schema = Schema {
    name: "MatmulPreference",
    attributes: [&[], &[0, 3, 5, 6, 7, 8, 9], &[1, 12]],
    defaults: &[(3, 7), (5, 256), (6, 256), (7, 256), (8, 256), (12, u64::MAX)],
};

// The attributes of a layout.
const TYPE: u8 = 0;
const ORDER: u8 = 1;
const ROWS_OF: u8 = 2;
const COLUMNS_OF: u8 = 3;
const LEADING: u8 = 4;
const BATCH: u8 = 5;
const BATCH_STRIDE: u8 = 6;
const PLANE_OFFSET: u8 = 7;
const BATCH_MODE: u8 = 8;

#[derive(Clone)]
pub(crate) struct Descriptor {
    schema: &'static Schema,
    values: BTreeMap<u8, u64>,
}

impl Descriptor {
    fn word(&self, attribute: u8) -> u64 {
        self.values.get(&attribute).copied().unwrap_or(0)
    }

    fn option(&self, attribute: u8) -> i32 {
        self.word(attribute) as i32
    }

    /// Of an attribute that has the number of a type.
    fn kind(&self, attribute: u8) -> Option<Type> {
        Type::from_number(self.option(attribute))
    }
}

impl Schema {
    fn of(call: &Call) -> &'static Self {
        [&LAYOUT, &MATMUL, &TRANSFORM].into_iter().find(|it| call.stem().starts_with(it.name)).unwrap_or(&PREFERENCE)
    }

    fn size_of(&self, attribute: i32) -> Done<usize> {
        let mut sizes = self.attributes.iter().zip([1, 4, 8]);
        let found = sizes.find(|(all, _)| all.iter().any(|&it| i32::from(it) == attribute));
        found
            .map(|(_, size)| size)
            .ok_or_else(|| Stop::Status(INVALID_VALUE, format!("there is no attribute {attribute}")))
    }
}

/// A handle of cuBLAS itself will do too, and holds nothing that is needed.
fn check_handle(call: &Call) -> Done {
    require(call.word("handle") != 0, NOT_INITIALIZED, "the handle is a null pointer")
}

fn descriptor(call: &Call, name: &str, schema: &Schema) -> Done<Descriptor> {
    match call.state.descriptors.get(&call.pointer(name)?) {
        Some(found) if found.schema.name == schema.name => Ok(found.clone()),
        _ => call.lacks("a descriptor that was copied, destroyed or never made"),
    }
}

fn create(call: &mut Call) -> Done {
    let (schema, new) = (Schema::of(call), call.new_pointer()?);
    let given = call.function.parameters.iter().filter_map(|name| Some((name.parse().ok()?, call.word(name))));
    let values = schema.defaults.iter().copied().chain(given).collect();
    let handle =
        if call.has("place") { call.pointer("place")? } else { call.put("out", &new.to_le_bytes()).map(|()| new)? };
    call.state.descriptors.insert(handle, Descriptor { schema, values });
    Ok(())
}

fn set(call: &mut Call) -> Done {
    let (mut found, attribute) = (descriptor(call, "descriptor", Schema::of(call))?, call.option("attribute"));
    // Each release adds some.
    let size = found.schema.size_of(attribute).or_else(|_| call.lacks(&format!("the attribute {attribute}")))?;
    if call.word("size") != size as u64 {
        return refuse(INVALID_VALUE, format!("the attribute has {size} bytes, not {}", call.word("size")));
    }
    let value = call.get("value", size)?.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
    found.values.insert(attribute as u8, value);
    call.state.descriptors.insert(call.word("descriptor"), found);
    Ok(())
}

fn get(call: &mut Call) -> Done {
    let (found, attribute) = (descriptor(call, "descriptor", Schema::of(call))?, call.option("attribute"));
    let (size, room) = (found.schema.size_of(attribute)?, call.word("size"));
    require(room == 0 || room == size as u64, INVALID_VALUE, "the attribute has another size")?;
    if room > 0 {
        call.put("value", &found.word(attribute as u8).to_le_bytes()[..size])?;
    }
    if room == 0 || call.word("written") != 0 { call.put("written", &size.to_le_bytes()) } else { Ok(()) }
}

/// A matrix, as its layout describes it.
struct Described {
    array: Array,
    is_row_major: bool,
    leading: i64,
    batch: i32,
}

fn described(call: &Call, name: &str, layout: &str) -> Done<Described> {
    let it = descriptor(call, layout, &LAYOUT)?;
    let Some(kind) = it.kind(TYPE) else { return call.lacks(&format!("the data type {}", it.option(TYPE))) };
    if !(0..=1).contains(&it.option(ORDER)) || it.word(PLANE_OFFSET) != 0 || !(0..=1).contains(&it.option(BATCH_MODE)) {
        return call.lacks("a tiled, planar or grouped layout");
    }
    let (shape, leading) = ((it.word(ROWS_OF) as usize, it.word(COLUMNS_OF) as usize), it.word(LEADING).cast_signed());
    let is_row_major = it.option(ORDER) == 1;
    let (least, down, across) = if is_row_major { (shape.1, leading, 1) } else { (shape.0, 1, leading) };
    if usize::try_from(leading).is_ok_and(|leading| leading < least) || leading < 0 {
        return refuse(
            INVALID_VALUE,
            format!("the leading dimension of {name} is {leading}, and must be at least {least}"),
        );
    }
    require(it.option(BATCH) >= 0, NOT_SUPPORTED, "the batch's size is negative")?;
    let batching = if it.option(BATCH_MODE) == 1 {
        Batching::Pointers
    } else {
        Batching::Strided(it.word(BATCH_STRIDE).cast_signed())
    };
    let role = format!("its {name} ({} by {}, ld = {leading})", shape.0, shape.1);
    let array = Array {
        shape,
        layout: Layout::Strided { down, across },
        batching,
        ..Array::packed(&role, call.word(name), kind, 0)
    };
    Ok(Described { array, is_row_major, leading, batch: it.option(BATCH) })
}
