//! The statements of a function.

use super::declarations::storage;
use super::tokens::{Kind, Parsed, Parser};
use super::{Instruction, Operand, Position, Statement};

const MAX_SCOPES: usize = 256;

fn used_bytes_mask(pragma: &str) -> Option<u32> {
    let number = pragma.trim_matches('"').strip_prefix("used_bytes_mask")?.trim();
    number.strip_prefix("0x").map_or_else(|| number.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok())
}

/// A compiler widens loads into a vector that covers gaps, or runs past the end, and says which bytes it wants. The
/// others are no access of the program's, so this is a load for each element that has one of those.
fn used_elements(load: &Instruction, mask: u32) -> Option<Vec<Instruction>> {
    let [Operand::List(results), Operand::Address(address), rest @ ..] = &load.operands[..] else { return None };
    let Operand::Name { name, offset, prefix } = &**address else { return None };
    let vector = format!(".v{}", results.len());
    let bits: u32 =
        load.opcode.rsplit('.').next()?.get(1..)?.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?;
    let size = bits / 8;
    if !load.opcode.starts_with("ld.") || !load.opcode.contains(&vector) || size * results.len() as u32 > u32::BITS {
        return None;
    }
    let element = |(at, result): (u32, &Operand)| {
        let address =
            Operand::Name { name: name.clone(), offset: offset.wrapping_add((at * size).into()), prefix: *prefix };
        Instruction {
            guard: load.guard.clone(),
            opcode: load.opcode.replace(&vector, ""),
            operands: [result.clone(), Operand::Address(address.into())].into_iter().chain(rest.to_vec()).collect(),
            position: load.position,
        }
    };
    let is_sink = |result: &Operand| matches!(result, Operand::Name { name, .. } if name == "_");
    let used =
        (0..).zip(results).filter(|&(at, result)| mask >> (at * size) & ((1 << size) - 1) != 0 && !is_sink(result));
    Some(used.map(element).collect())
}

impl Parser<'_> {
    /// From the opening brace to the closing one, both included.
    pub fn body(&mut self) -> Parsed<Vec<Statement>> {
        self.expect("{")?;
        let (mut body, mut depth, mut position) = (vec![Statement::Open], 1, None);
        let mut used_bytes = None;
        while depth > 0 {
            match self.text {
                "{" if depth == MAX_SCOPES => return self.error("scopes are nested too deeply"),
                "{" | "}" => {
                    let opens = self.advance() == "{";
                    depth = if opens { depth + 1 } else { depth - 1 };
                    body.push(if opens { Statement::Open } else { Statement::Close });
                }
                ";" => drop(self.advance()),
                ".loc" => position = self.position()?.or(position),
                ".file" => self.file()?,
                ".pragma" => {
                    self.advance();
                    used_bytes = used_bytes_mask(self.text).or(used_bytes);
                    self.skip_past(";")?;
                }
                text if text == ".extern" || storage(text).is_some() => {
                    let external = self.eat(".extern");
                    body.extend(self.variables(external)?.into_iter().map(Box::new).map(Statement::Declare));
                }
                _ => match self.labelled_or_instruction(position)? {
                    Some(Statement::Instruction(it)) => {
                        let parts = used_bytes.take().and_then(|mask| used_elements(&it, mask));
                        body.extend(parts.unwrap_or_else(|| vec![it]).into_iter().map(Statement::Instruction));
                    }
                    other => body.extend(other),
                },
            }
        }
        Ok(body)
    }

    /// Line 0 means "no line", and gives `None`.
    fn position(&mut self) -> Parsed<Option<usize>> {
        self.advance();
        let place = self.place()?;
        let mut inlined_at = None;
        while self.eat(",") {
            if self.word()? == "inlined_at" {
                let caller = self.place()?;
                let known = self.latest_position.get(&caller).copied();
                inlined_at = Some(known.unwrap_or_else(|| self.add_position(caller, None)));
            } else {
                self.advance();
                self.offset()?;
            }
        }
        let added = self.add_position(place, inlined_at);
        Ok(if place[1] == 0 { inlined_at } else { Some(added) })
    }

    fn place(&mut self) -> Parsed<[u64; 3]> {
        Ok([self.integer()?, self.integer()?, self.integer()?])
    }

    fn add_position(&mut self, place: [u64; 3], inlined_at: Option<usize>) -> usize {
        let index = self.unit.positions.len();
        self.unit.positions.push(Position { file: Some(place[0]), line: place[1] as u32, inlined_at });
        self.latest_position.insert(place, index);
        index
    }

    fn labelled_or_instruction(&mut self, position: Option<usize>) -> Parsed<Option<Statement>> {
        let line = self.line;
        let guard = if self.eat("@") {
            let prefix = self.eat("!").then_some('!');
            Some(Operand::Name { name: self.word()?.into(), offset: 0, prefix })
        } else {
            None
        };
        if self.kind != Kind::Word {
            return self.expected("an instruction");
        }
        let mut opcode = String::from(self.advance());
        if guard.is_none() && self.eat(":") {
            return self.labelled(opcode);
        }
        while self.kind == Kind::Directive {
            opcode.push_str(self.advance());
        }
        let in_call = opcode.starts_with("call");
        let operands = match self.text {
            ";" => Ok(Vec::new()),
            _ => self.separated(|parser| parser.operand(in_call, 0)),
        };
        let operands = operands.ok().filter(|_| self.text == ";").unwrap_or_else(|| vec![Operand::Unknown]);
        self.skip_past(";")?;
        let position = position.unwrap_or_else(|| {
            self.unit.digest.update(&line.to_le_bytes());
            self.unit.positions.push(Position { file: None, line, inlined_at: None });
            self.unit.positions.len() - 1
        });
        Ok(Some(Statement::Instruction(Instruction { guard, opcode, operands, position })))
    }

    fn labelled(&mut self, label: String) -> Parsed<Option<Statement>> {
        if self.eat(".branchtargets") {
            let targets = self.separated(|parser| parser.word().map(String::from))?;
            return Ok(Some(Statement::BranchTargets(label, targets)));
        }
        if matches!(self.text, ".callprototype" | ".calltargets") {
            return self.skip_past(";").map(|()| None);
        }
        Ok(Some(Statement::Label(label)))
    }
}
