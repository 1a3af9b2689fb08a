//! A line of PTX or SASS, taken apart into its shape and the registers and labels in it.

#[derive(Debug, Default)]
pub(super) struct Instruction {
    /// The text with each name that it reads numbered from 0, and each that it writes left out.
    pub shape: String,
    /// Each once, in that order.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

/// Their first operand is read.
const WITHOUT_RESULT: [&str; 14] = [
    "bra",
    "brx",
    "bar",
    "barrier",
    "call",
    "nanosleep",
    "BRA",
    "BRX",
    "BAR",
    "BSYNC",
    "CALL",
    "RET",
    "WARPSYNC",
    "NANOSLEEP",
];
/// In SASS these write a predicate and then a register.
const PREDICATE_FIRST: [&str; 4] = ["SHFL", "ATOM", "ATOMG", "LOP3"];

/// `%r` for `%r12`, `UR` for `UR4`, `L` for a label; none for anything else, such as `%envreg3`.
fn class(word: &str) -> Option<&str> {
    let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_label = ["$L", "L_", "LBB", "BB"].iter().any(|start| stem.starts_with(start));
    let is_ptx = stem.starts_with('%') && !["%envreg", "%pm", "%clock"].contains(&stem);
    match stem {
        _ if stem.len() == word.len() => None,
        _ if is_label => Some("L"),
        _ => Some(stem).filter(|_| is_ptx || ["R", "UR", "P", "UP", "B"].contains(&stem)),
    }
}

fn is_predicate(operand: &str) -> bool {
    let operand = operand.trim();
    ["PT", "UPT"].contains(&operand) || matches!(class(operand), Some("P" | "UP"))
}

/// The length of the operands that are written.
fn results_length(opcode: &str, operands: &str) -> usize {
    let mut depth = 0;
    let list: Vec<&str> = operands
        .split_inclusive(|letter| {
            depth += i32::from("{[(".contains(letter)) - i32::from("}])".contains(letter));
            letter == ',' && depth == 0
        })
        .collect();
    let family = opcode.split('.').next().unwrap_or_default();
    let Some(first) = list.first().filter(|first| !first.contains('[') && !WITHOUT_RESULT.contains(&family)) else {
        return 0;
    };
    let bare = |operand: &str| is_predicate(operand.trim_end_matches(','));
    let further = if bare(first) && PREDICATE_FIRST.contains(&family) {
        1
    } else {
        list[1..].iter().take_while(|operand| operand.ends_with(',') && bare(operand)).count()
    };
    list.iter().take(1 + further).map(|operand| operand.len()).sum()
}

/// How many SASS registers in a row a result fills.
fn width(opcode: &str) -> u32 {
    let has = |modifier: &str| opcode.split('.').any(|own| own == modifier);
    let is_double = ["64", "WIDE", "DADD", "DMUL", "DFMA", "CS2R"].into_iter().any(has);
    if has("128") { 4 } else { 1 + u32::from(is_double) }
}

impl Instruction {
    pub fn parse(text: &str) -> Self {
        // How many registers are declared, and which are cached, follows from their names.
        if text.starts_with(".reg") {
            return Self { shape: text.split('<').next().unwrap_or(text).to_owned(), ..Self::default() };
        }
        let (text, mut parsed) = (text.replace(".reuse", ""), Self::default());
        let (guard, rest) = text.split_once(' ').filter(|_| text.starts_with('@')).unwrap_or(("", &text));
        parsed.scan(guard, None);
        if rest.ends_with(':') {
            parsed.scan(rest, Some(1));
            return parsed;
        }
        let (opcode, operands) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
        // An argument of a call stands on a line of its own, with no opcode.
        if opcode.starts_with('%') {
            parsed.scan(opcode, None)
        } else {
            parsed.shape += opcode
        }
        let (results, sources) = operands.split_at(results_length(opcode, operands));
        parsed.scan(results, Some(width(opcode)));
        parsed.scan(sources, None);
        parsed
    }

    /// `written` is the width of a result.
    fn scan(&mut self, text: &str, written: Option<u32>) {
        let is_in_word = |letter: char| letter.is_alphanumeric() || "_$%".contains(letter);
        for piece in text.split_inclusive(|letter| !is_in_word(letter)) {
            let (word, after) = piece.split_at(piece.trim_end_matches(|letter| !is_in_word(letter)).len());
            match (class(word), written) {
                (None, _) => self.shape += word,
                (Some(class @ ("R" | "UR")), Some(width)) => {
                    let first: u32 = word[class.len()..].parse().unwrap_or(0);
                    self.writes.extend((0..width).map(|next| format!("{class}{}", first.saturating_add(next))));
                    self.shape += class;
                }
                (Some(class), Some(_)) => {
                    self.writes.push(word.to_owned());
                    self.shape += class;
                }
                (Some(class), None) => {
                    let number = self.reads.iter().position(|known| known == word).unwrap_or(self.reads.len());
                    self.reads.extend((number == self.reads.len()).then(|| word.to_owned()));
                    self.shape += &format!("{class}#{number}");
                }
            }
            self.shape += after;
        }
    }
}
