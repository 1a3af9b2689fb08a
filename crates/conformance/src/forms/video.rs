//! The video instructions: each opcode bare, and with selectors drawn at random.

use warpdiff_isa::{Operation, Selector, Type};

use super::{Form, spellings};
use crate::random::Random;
use crate::values::Domain;

const PATTERNS: [&str; 7] = [
    "vadd|vsub|vabsdiff|vmin|vmax u32|s32 u32|s32 u32|s32 sat? add|min|max?",
    "vshl|vshr u32|s32 u32|s32 u32 sat? clamp|wrap add|min|max?",
    "vset u32|s32 u32|s32 eq|ne|lt|le|gt|ge add|min|max?",
    "vmad u32|s32 u32|s32 u32|s32 po? sat? shr7|shr15?",
    "vadd2|vsub2|vavrg2|vabsdiff2|vmin2|vmax2 u32|s32 u32|s32 u32|s32 sat|add?",
    "vadd4|vsub4|vavrg4|vabsdiff4|vmin4|vmax4 u32|s32 u32|s32 u32|s32 sat|add?",
    "vset2|vset4 u32|s32 u32|s32 eq|ne|lt|le|gt|ge add?",
];

const PARTS: [&str; 6] = ["b0", "b1", "b2", "b3", "h0", "h1"];

pub(super) fn forms() -> Vec<Form> {
    let mut forms = Vec::new();
    for opcode in PATTERNS.into_iter().flat_map(spellings) {
        let random = &mut Random::named(&opcode);
        let mut add = |parts: [&str; 3], negated| forms.extend(form(&opcode, parts, negated));
        add([""; 3], None);
        match opcode.split('.').next().and_then(|name| name.chars().last()?.to_digit(10)) {
            Some(lanes) => add(simd_parts(random, lanes.into()).each_ref().map(String::as_str), None),
            None => {
                add(["", random.pick(&PARTS), random.pick(&PARTS)], None);
                // Those of these that do not exist, such as a merge with a secondary operation, do not decode.
                for result in ["b0", "b2", "h0", "h1"] {
                    add([result, random.pick(&["", "", "b3", "h1"]), random.pick(&["", "", "b1", "h0"])], None);
                }
                (0..3).for_each(|operand| add([""; 3], Some(operand)));
            }
        }
    }
    forms
}

fn simd_parts(random: &mut Random, lanes: u64) -> [String; 3] {
    let letter = if lanes == 2 { "h" } else { "b" };
    let spell = |digits: Vec<u64>| digits.iter().fold(letter.to_owned(), |part, digit| format!("{part}{digit}"));
    let mask = 1 + random.below((1 << lanes) - 1);
    let mut picks = || spell((0..lanes).map(|_| random.below(2 * lanes)).collect());
    [spell((0..lanes).rev().filter(|lane| mask >> lane & 1 != 0).collect()), picks(), picks()]
}

fn form(opcode: &str, [result, a, b]: [&str; 3], negated: Option<usize>) -> Option<Form> {
    let result = Selector { part: result, negated: false };
    let sources: [_; 3] = std::array::from_fn(|at| Selector { part: [a, b, ""][at], negated: negated == Some(at) });
    let count = (2..=3).find(|&count| Operation::decode_selected(opcode, result, &sources[..count]).is_some())?;
    if negated >= Some(count) {
        return None;
    }
    let spell = |register: String, Selector { part, negated }| {
        format!("{}{register}{}{part}", if negated { "-" } else { "" }, if part.is_empty() { "" } else { "." })
    };
    let operands: Vec<_> = (0..count).map(|at| spell(format!("%a{at}"), sources[at])).collect();
    let text = format!("{opcode} {}, {}", spell("%d0".into(), result), operands.join(", "));
    Some(Form::new(&text, format!("{text};"), &[Domain::of(Type::B32); 3][..count], &[32]))
}
