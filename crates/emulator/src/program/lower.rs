//! Lowers one function: walks its scopes, lays out its frame and hands each instruction to its family.

use std::collections::HashMap;

use warpdiff_isa::Type;

use super::ir::{AsyncCopy, Instruction, Op, Register, Space};
use super::opcode::Opcode;
use super::slots::Virtual;
use super::{Function, Lowered, SharedLayout, fate, layout, memory, slots};
use crate::lines::Line;
use crate::memory::address;
use crate::syntax::{self, Statement, Storage, Variable};
use crate::{Kernel, LoadedModule};

/// Bounds the size of a program, since one operand can stand for a whole structure.
pub(super) const OPERAND_BUDGET: usize = 20_000_000;
/// CUDA's limit on a thread's local memory.
const MAX_FRAME_BYTES: u64 = 512 * 1024;
/// The alignment of a thread's stack on a card.
const FRAME_ALIGNMENT: u64 = 16;

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Binding<'a> {
    /// Gets its slots when it is first used.
    Register(&'a Variable),
    /// A `.reg` parameter.
    Fixed(Register),
    /// A variable in the frame, at this byte.
    Frame(u64, &'a Variable),
    Address(u64),
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub names: HashMap<&'a str, Binding<'a>>,
    /// `%r<8>`, under `%r`.
    pub numbered: HashMap<&'a str, &'a Variable>,
    pub registers: HashMap<(&'a str, u32), Register>,
    labels: HashMap<&'a str, u32>,
    tables: HashMap<&'a str, &'a [String]>,
    frame_mark: u64,
}

pub(super) struct Lowering<'a> {
    pub loaded: &'a LoadedModule,
    pub shared: &'a SharedLayout,
    pub in_kernel: bool,
    pub scopes: Vec<Scope<'a>>,
    pub registers: Virtual,
    pub carry: Register,
    /// Instructions that fetch an operand of the one being lowered.
    pub preludes: Vec<Instruction>,
    pub budget: &'a mut usize,
    code: Vec<Instruction>,
    /// Each label's place in `code`.
    labels: Vec<u32>,
    function: Function,
    frame_end: u64,
    frame_peak: u64,
    user_line: Line,
}

pub(super) fn function<'a>(
    loaded: &'a LoadedModule,
    kernel: &Kernel,
    shared: &'a SharedLayout,
    body: &'a syntax::Function,
    budget: &'a mut usize,
) -> Lowered<(Function, Vec<Instruction>)> {
    let mut registers = Virtual::default();
    let line = body.position.map_or(Line::default(), |at| loaded.module.lines.of_position(at));
    let mut lowering = Lowering {
        loaded,
        shared,
        in_kernel: body.is_kernel,
        scopes: vec![Scope::default()],
        carry: registers.add(1),
        registers,
        preludes: Vec::new(),
        budget,
        code: Vec::new(),
        labels: Vec::new(),
        function: Function { line, align_slots: FRAME_ALIGNMENT as usize / 4, ..Function::default() },
        frame_end: 0,
        frame_peak: 0,
        user_line: Line::default(),
    };
    if body.is_kernel {
        for (variable, param) in body.params.iter().zip(&kernel.params) {
            let at = address::of_allocation(address::PARAMETERS).wrapping_add(param.offset as u64);
            lowering.bind(variable, Binding::Address(at));
        }
    } else {
        lowering.function.param_slots = lowering.parameters(&body.params)?;
        lowering.function.return_slots = lowering.parameters(&body.returns)?;
    }
    lowering.statements(&body.body)?;
    let Lowering { mut code, labels, mut function, frame_peak, registers, .. } = lowering;
    code.push(Instruction::new(Op::Return, vec![], vec![]));
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| *target = labels[*target as usize]);
    let mut code = layout::arrange(code);
    slots::mark_unused(&mut code, &registers);
    fate::mark(&mut code, &registers, &function.return_slots);
    memory::mark_retries(&mut code);
    memory::mark_printf_arguments(&mut code);
    function.frame_slots = frame_peak.div_ceil(4) as usize;
    [function.blank_slots, function.lasting_slots, function.slots] =
        slots::assign(&mut code, &registers, function.frame_slots as u32);
    Ok((function, code))
}

/// The labels and jump tables of each scope, in the order in which the scopes open. A branch may precede its label.
fn find_labels(body: &[Statement]) -> Vec<Scope<'_>> {
    let mut count = 0;
    let (mut scopes, mut open) = (Vec::<Scope>::new(), Vec::new());
    for statement in body {
        match (statement, open.last().and_then(|&at| scopes.get_mut(at))) {
            (Statement::Open, _) => {
                open.push(scopes.len());
                scopes.push(Scope::default());
            }
            (Statement::Close, _) => drop(open.pop()),
            (Statement::Label(name), Some(Scope { labels, .. })) => {
                labels.insert(name, count);
                count += 1;
            }
            (Statement::BranchTargets(name, targets), Some(Scope { tables, .. })) => drop(tables.insert(name, targets)),
            _ => {}
        }
    }
    scopes
}

impl<'a> Lowering<'a> {
    fn statements(&mut self, body: &'a [Statement]) -> Lowered<()> {
        let mut unopened = find_labels(body).into_iter();
        for statement in body {
            match statement {
                Statement::Open => {
                    self.scopes.push(Scope { frame_mark: self.frame_end, ..unopened.next().unwrap_or_default() });
                }
                // The arguments of one call make room for those of the next.
                Statement::Close => {
                    let reachable = self.function.variables.last().map_or(0, |variable| variable.end as u64);
                    self.frame_end = self.scopes.pop().map_or(0, |scope| scope.frame_mark).max(reachable);
                }
                Statement::Declare(variable) => self.declare(variable)?,
                Statement::Label(_) => self.labels.push(self.code.len() as u32),
                Statement::BranchTargets(..) => {}
                Statement::Instruction(instruction) => self.instruction(instruction),
            }
            if *self.budget == 0 {
                return Err("the kernel's code is too large for the emulator".into());
            }
        }
        Ok(())
    }

    fn bind(&mut self, variable: &'a Variable, binding: Binding<'a>) {
        let Some(scope) = self.scopes.last_mut() else { return };
        match variable.numbered {
            Some(_) if variable.storage == Storage::Register => drop(scope.numbered.insert(&variable.name, variable)),
            _ => drop(scope.names.insert(&variable.name, binding)),
        }
    }

    fn declare(&mut self, variable: &'a Variable) -> Lowered<()> {
        let binding = match variable.storage {
            Storage::Register => Binding::Register(variable),
            Storage::Local => {
                self.function.local_bytes = self.function.local_bytes.saturating_add(variable.size);
                Binding::Frame(self.place(variable, true)?, variable)
            }
            Storage::Param => Binding::Frame(self.place(variable, false)?, variable),
            _ => match self.shared.addresses.get(&std::ptr::from_ref(variable)) {
                Some(&address) => Binding::Address(address.into()),
                None => return Ok(()),
            },
        };
        self.bind(variable, binding);
        Ok(())
    }

    fn place(&mut self, variable: &Variable, addressable: bool) -> Lowered<u64> {
        let align = variable.align.max(if variable.storage == Storage::Local { FRAME_ALIGNMENT } else { 4 });
        let start = self.frame_end.next_multiple_of(align);
        self.frame_end = start + variable.size;
        self.frame_peak = self.frame_peak.max(self.frame_end);
        if self.frame_end.max(align) > MAX_FRAME_BYTES {
            return Err(format!("a function needs more than {MAX_FRAME_BYTES} bytes of local memory a thread"));
        }
        self.function.align_slots = self.function.align_slots.max(align as usize / 4);
        if addressable {
            self.function.variables.push(start as usize..self.frame_end as usize);
        }
        Ok(start)
    }

    fn parameters(&mut self, variables: &'a [Variable]) -> Lowered<Vec<u32>> {
        let mut slots = Vec::new();
        for variable in variables {
            let start = self.place(variable, true)?;
            let slot = start as u32 / 4;
            let plain = variable.storage == Storage::Register && variable.ty.bits() <= 64 && variable.size > 0;
            let fixed = Binding::Fixed(Register { slot, bits: variable.ty.bits() });
            self.bind(variable, if plain { fixed } else { Binding::Frame(start, variable) });
            self.spend(variable.size as usize / 4);
            slots.extend(slot..self.frame_end.div_ceil(4) as u32);
        }
        Ok(slots)
    }

    pub fn spend(&mut self, operands: usize) {
        *self.budget = self.budget.saturating_sub(operands);
    }

    pub fn label(&self, name: &str) -> Lowered<u32> {
        let found = self.scopes.iter().rev().find_map(|scope| scope.labels.get(name));
        found.copied().ok_or_else(|| format!("there is no label `{name}`"))
    }

    pub fn jump_table(&self, name: &str) -> Lowered<Vec<u32>> {
        let found = self.scopes.iter().rev().find_map(|scope| scope.tables.get(name));
        found.ok_or("its jump table is missing")?.iter().map(|target| self.label(target)).collect()
    }

    fn instruction(&mut self, written: &'a syntax::Instruction) {
        let guard = written.guard.as_ref().map(|guard| self.source(guard, Type::Pred)).transpose();
        let decoded = guard.clone().and_then(|_| self.decode(written));
        let mut instruction = decoded.unwrap_or_else(|reason| {
            let message = format!("the emulator cannot run `{}`: {reason}", written.opcode);
            Instruction::new(Op::Unsupported(message.into()), vec![], vec![])
        });
        instruction.guard = guard.unwrap_or_default();
        instruction.opcode = written.opcode.as_str().into();
        let targets = instruction.targets_mut().len();
        self.spend(8 + instruction.sources.len() + instruction.results.len() + targets);
        // Under `-G` a header's inlined code does not say where it was inlined, but it follows that line in the text.
        // In a header's own function it is the other way about: the user's line is a functor that was inlined there.
        let lines = &self.loaded.module.lines;
        memory::keep_libraries_strong(&mut instruction, lines.author_at(written.position));
        if let Op::Copy(AsyncCopy::Bulk(copy)) = &mut instruction.op {
            copy.is_memcpy_async = copy.from == Space::Global && lines.may_be_memcpy_async(written.position);
        }
        let line = lines.seen_from(lines.of_position(written.position), self.user_line);
        if lines.is_users(line) && (lines.is_users(self.function.line) || self.function.line == Line::default()) {
            self.user_line = line;
        }
        self.code.extend(self.preludes.drain(..).chain([instruction]).map(|it| Instruction { line, ..it }));
    }

    fn decode(&mut self, written: &'a syntax::Instruction) -> Lowered<Instruction> {
        let operands = &written.operands[..];
        let opcode = &mut Opcode::new(&written.opcode);
        let is_async = opcode.flag("async");
        let instruction = match opcode.name {
            "mov" => self.mov(opcode, operands),
            "lop3" if operands.len() == 6 => self.lop3_with_test(opcode, operands),
            "ld" | "ldu" => self.load(opcode, operands),
            "st" | "red" if is_async => self.remote_store(opcode, operands),
            "st" => self.store(opcode, operands),
            "atom" | "red" => self.atomic(opcode, operands),
            "cvta" | "isspacep" | "mapa" | "getctarank" => self.pointer(opcode, operands),
            "alloca" | "stacksave" | "stackrestore" => self.stack(opcode, operands),
            "membar" | "fence" => Ok(memory::fence(opcode)),
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "brkpt" | "nanosleep" => self.control(opcode, operands),
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "pmevent" | "setmaxnreg" | "griddepcontrol"
            | "createpolicy" => self.hint(opcode, operands),
            "bar" | "barrier" => self.barrier(opcode, operands),
            "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => self.collective(opcode, operands),
            "ldmatrix" | "stmatrix" | "movmatrix" | "mma" | "wmma" => self.matrix(opcode, operands),
            "mbarrier" => self.mbarrier(opcode, operands),
            "clusterlaunchcontrol" => self.launch_control(opcode, operands),
            "cp" => self.copy(opcode, operands),
            "tensormap" => self.tensor_map(opcode, operands),
            "wgmma" => self.wgmma(opcode, operands),
            "tcgen05" => self.tcgen05(opcode, operands),
            "tex" | "tld4" | "suld" | "sust" => self.texture(opcode, operands),
            _ => self.compute(opcode, operands),
        }?;
        opcode.finish().map(|()| instruction)
    }
}
