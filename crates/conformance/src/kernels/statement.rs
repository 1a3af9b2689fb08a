//! Random statements. A scope tracks which threads are known to arrive together, and so what they may do together.

use super::{ARRAY, Writer};
use crate::BLOCK;

#[derive(Clone, Copy)]
pub(super) struct Scope {
    together: Together,
    /// How much deeper statements may nest.
    depth: u32,
    /// In a loop that each thread may leave when it likes.
    may_leave: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Together {
    Block,
    /// The lanes in the variable `mask` of this number.
    Lanes(usize),
    Unknown,
}

impl Scope {
    pub(super) const KERNEL: Scope = Scope { together: Together::Block, depth: 3, may_leave: false };
    pub(super) const FUNCTION: Scope = Scope { together: Together::Unknown, depth: 2, may_leave: false };

    fn inner(self, together: Together) -> Scope {
        Scope { together, depth: self.depth - 1, ..self }
    }

    fn mask(self) -> Option<String> {
        match self.together {
            Together::Block => Some("0xffffffff".into()),
            Together::Lanes(number) => Some(format!("mask{number}")),
            Together::Unknown => None,
        }
    }
}

#[rustfmt::skip]
const WHOLE_WARP: &[&str] = &[
    "__shfl_sync(MASK, $T, $u32 % 32)", "__shfl_xor_sync(MASK, $T, 5)", "__shfl_up_sync(MASK, $T, 3, 8)",
    "__shfl_down_sync(MASK, $T, $u32 % 16, 16)", "__shfl_sync(MASK, $T, 2, 4)",
];

#[rustfmt::skip]
const SOME_LANES: &[&str] = &[
    "__shfl_sync(MASK, $T, __ffs(MASK) - 1)", "__shfl_sync(MASK, $T, 31 - __clz(MASK))", "__ballot_sync(MASK, $C)",
    "__any_sync(MASK, $C) != 0", "__all_sync(MASK, $C) != 0", "__match_any_sync(MASK, $u32 % 5)",
    "__reduce_add_sync(MASK, $u32)", "__reduce_min_sync(MASK, $i32)",
];

impl Writer {
    pub(super) fn block(&mut self, scope: Scope, length: u64) {
        for _ in 0..length {
            match (self.random.below(20), scope.mask()) {
                (0..=2, _) if scope.depth > 0 => self.branch(scope),
                (3 | 4, _) if scope.depth > 0 => self.repeat(scope),
                (5, _) if scope.depth > 0 => self.switch(scope),
                (6 | 7, Some(mask)) => self.exchange_in_warp(scope, &mask),
                (8 | 9, _) if scope.together == Together::Block => self.exchange_in_block(),
                (6..=9, _) if scope.may_leave => self.statement(&["if ($C) break;", "if ($C) continue;"], "u32"),
                (10, _) => self.statement(&[&format!("array[$u32 % {ARRAY}] = $T;")], "u32"),
                (11, _) if self.functions > 0 => {
                    let call = format!("sum += function{}(thread, $T, $f32);", self.random.below(self.functions));
                    self.statement(&[&call], "u64");
                }
                _ => {
                    let (kind, depth) = (self.any_kind(), self.random.between(1, 3) as u32);
                    let value = self.expression(kind, depth);
                    self.assign(kind, &value);
                }
            }
        }
    }

    fn statement(&mut self, templates: &[&str], kind: &str) {
        let text = self.fill_one_of(templates, kind, 1);
        self.line(text);
    }

    /// Usually adds the value to `sum` too, lest a later assignment hide it.
    fn assign(&mut self, kind: &str, value: &str) {
        let variable = self.variable(kind);
        self.line(format!("{variable} = {value};"));
        if !self.random.one_in(3) {
            self.line(format!("sum = sum * 31 + bits({variable});"));
        }
    }

    fn short_block(&mut self, scope: Scope) {
        let length = 1 + self.random.below(3);
        self.block(scope, length);
    }

    fn fresh_number(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn branch(&mut self, scope: Scope) {
        let (condition, number) = (self.condition(2), self.fresh_number());
        self.line(format!("{{ const bool taken{number} = {condition};"));
        let mask = scope.mask().filter(|_| self.random.one_in(2));
        let inner = scope.inner(if mask.is_some() { Together::Lanes(number) } else { Together::Unknown });
        if let Some(mask) = &mask {
            self.line(format!("u32 mask{number} = __ballot_sync({mask}, taken{number});"));
            self.line(format!("if (!taken{number}) mask{number} ^= {mask};"));
        }
        self.line(format!("if (taken{number}) {{"));
        self.short_block(inner);
        if self.random.one_in(2) {
            self.line("} else {");
            self.short_block(inner);
        }
        self.line("} }");
    }

    fn repeat(&mut self, scope: Scope) {
        let (counter, uniform) = (format!("step{}", self.fresh_number()), self.random.one_in(2));
        let limits: &[_] = if uniform { &["2", "3", "blockIdx.x + 2", "gridDim.x * 2 + 1"] } else { &["$T % 6", "4"] };
        let limit = self.fill_one_of(limits, "u32", 1);
        if self.random.one_in(3) {
            self.line("#pragma unroll 1");
        }
        self.line(format!("for (u32 {counter} = 0, limit = {limit}; {counter} < limit; {counter}++) {{"));
        self.counters.push(counter);
        self.short_block(Scope {
            may_leave: !uniform,
            ..scope.inner(if uniform { scope.together } else { Together::Unknown })
        });
        self.counters.pop();
        self.line("}");
    }

    fn switch(&mut self, scope: Scope) {
        self.statement(&["switch ($T % 7) {"], "u32");
        for case in 0..self.random.between(2, 6) {
            self.line(format!("case {case}: {{"));
            self.block(scope.inner(Together::Unknown), 1);
            let ending = self.random.pick(&["} break;", "} break;", "}"]);
            self.line(ending);
        }
        self.line("}");
    }

    fn exchange_in_warp(&mut self, scope: Scope, mask: &str) {
        let (kind, whole) = (self.any_kind(), scope.together == Together::Block && self.random.one_in(2));
        let value = self.fill_one_of(if whole { WHOLE_WARP } else { SOME_LANES }, kind, 1);
        self.assign(kind, &value.replace("MASK", mask));
    }

    /// Writes, perhaps updates, and reads, with a barrier after each.
    fn exchange_in_block(&mut self) {
        let step = 2 * self.random.below(8) + 1;
        self.statement(&[&format!("shared[threadIdx.x * {step} % {BLOCK}] = $T;\n__syncthreads();")], "u64");
        if self.random.one_in(2) {
            let updates = [
                "atomicAdd(shared + $u32 % 16, $u64);",
                "atomicMax((i32 *)shared + $u32 % 64, $i32);",
                "if ($C) atomicXor((u32 *)shared + $u32 % 8, $u32);",
            ];
            self.statement(&updates, "u32");
            self.statement(
                &["__syncthreads();", "sum += __syncthreads_count($C);", "sum += !__syncthreads_or($C);"],
                "u32",
            );
        }
        let (kind, narrow) =
            (self.random.pick(&["u32", "i32", "u64"]), self.random.pick(&["u64", "u32", "short", "signed char"]));
        let read = format!("{{ {narrow} read; memcpy(&read, ({narrow} *)shared + $u32 % {BLOCK}, sizeof read);");
        self.statement(&[&read], kind);
        self.assign(kind, "read");
        self.line("}\n__syncthreads();");
    }
}
