//! Prints a program as standard WGSL. Only what the entry point uses is declared.

use std::collections::{BTreeMap, BTreeSet};

use crate::ast::{Block, Expr, Function, Global, Kind, Op, Program, Stmt, TICKET_STEP, Var};
use crate::mutate::tokens;
use crate::types::{BOOL, Number, ONE, Scalar, Type};

pub(crate) fn print(program: &Program) -> String {
    with_directives(declarations(program))
}

/// One module with an entry point for each program. Each program's names end in its [`suffix`].
pub(crate) fn print_together(programs: &[&Program]) -> String {
    let mut text = String::new();
    for (position, program) in programs.iter().enumerate() {
        for token in tokens(&declarations(program)) {
            let is_numbered =
                token.strip_prefix(['S', 'h']).is_some_and(|n| n.parse::<u32>().is_ok());
            text += token;
            if is_numbered || token == "main" || program.globals.iter().any(|g| g.var.name == token)
            {
                text += &suffix(position);
            }
        }
    }
    with_directives(text)
}

pub(crate) fn suffix(position: usize) -> String {
    format!("_k{position}")
}

fn with_directives(text: String) -> String {
    let needed = [("f16", "enable f16;\n"), ("f64", "enable wgpu_f64;\n")];
    let needed = needed.into_iter().filter(|(ty, _)| text.contains(ty));
    needed.map(|(_, directive)| directive).collect::<String>() + &text
}

fn declarations(program: &Program) -> String {
    let mut printer = Printer {
        program,
        structs: BTreeMap::new(),
        helpers: BTreeMap::new(),
        named: BTreeSet::new(),
    };
    let entry = printer.function("main", &program.entry);
    let mut declarations = Vec::new();
    for (binding, global) in program.globals.iter().enumerate() {
        if printer.named.contains(&global.var.id) {
            declarations.push(printer.global(binding, global));
        }
    }
    let [x, y, z] = program.group_size;
    let entry = format!("@compute @workgroup_size({x}, {y}, {z})\n{entry}");
    let parts = printer.structs.into_values().chain(declarations);
    parts.chain(printer.helpers.into_values()).chain([entry]).collect()
}

struct Printer<'a> {
    program: &'a Program,
    /// The declarations that were needed so far, and the variables that were named.
    structs: BTreeMap<usize, String>,
    helpers: BTreeMap<usize, String>,
    named: BTreeSet<usize>,
}

impl Printer<'_> {
    fn ty(&mut self, ty: &Type) -> String {
        match ty {
            Type::Array(element, _) => drop(self.ty(element)),
            Type::Struct(s) if !self.structs.contains_key(&s.id) => {
                let mut text = format!("struct {ty} {{");
                for (index, member) in s.members.iter().enumerate() {
                    text.extend(member.align.map(|align| format!(" @align({align})")));
                    text.extend(member.size.map(|size| format!(" @size({size})")));
                    text += &format!(" m{index}: {},", self.ty(&member.ty));
                }
                self.structs.insert(s.id, text + " }\n");
            }
            _ => {}
        }
        ty.to_string()
    }

    fn global(&mut self, binding: usize, Global { var, contents, .. }: &Global) -> String {
        let (name, ty) = (&var.name, self.ty(&var.ty));
        let bound = |space| {
            let (group, binding) = (binding % 2, binding / 2);
            format!("@group({group}) @binding({binding}) var<{space}> {name}: {ty};\n")
        };
        match var.kind {
            Kind::Const => format!("const {name} = {};\n", self.literal(&var.ty, contents)),
            Kind::Private if contents.iter().all(|&n| n == 0) => {
                format!("var<private> {name}: {ty};\n")
            }
            Kind::Private => {
                format!("var<private> {name} = {};\n", self.literal(&var.ty, contents))
            }
            Kind::Workgroup => format!("var<workgroup> {name}: {ty};\n"),
            Kind::Uniform => bound("uniform"),
            Kind::Input => bound("storage, read"),
            _ => bound("storage, read_write"),
        }
    }

    fn function(&mut self, name: &str, function: &Function) -> String {
        let body = self.block(&function.body, 0);
        let params: Vec<_> = function.params.iter().filter_map(|var| self.param(var)).collect();
        let result = function.result.as_ref().map(|ty| format!("-> {} ", self.ty(ty)));
        format!("fn {name}({}) {}{body}\n", params.join(", "), result.unwrap_or_default())
    }

    fn param(&mut self, var: &Var) -> Option<String> {
        let (name, ty) = (&var.name, self.ty(&var.ty));
        match var.kind {
            Kind::Builtin(_) if !self.named.contains(&var.id) => None,
            Kind::Builtin(builtin) => Some(format!("@builtin({builtin}) {name}: {ty}")),
            Kind::Pointer("storage") => Some(format!("{name}: ptr<storage, {ty}, read_write>")),
            Kind::Pointer(space) => Some(format!("{name}: ptr<{space}, {ty}>")),
            _ => Some(format!("{name}: {ty}")),
        }
    }

    fn block(&mut self, block: &Block, depth: usize) -> String {
        braces(self.lines(block, depth), depth)
    }

    fn lines(&mut self, block: &Block, depth: usize) -> Vec<String> {
        let lines = block.iter().map(|stmt| self.stmt(stmt, depth + 1));
        lines.map(|line| if line.ends_with('}') { line } else { line + ";" }).collect()
    }

    fn stmt(&mut self, stmt: &Stmt, depth: usize) -> String {
        match stmt {
            Stmt::Declare(var, None) => format!("var {}: {}", var.name, self.ty(&var.ty)),
            Stmt::Declare(var, Some(value)) => match var.kind {
                Kind::Var => format!("var {} = {}", var.name, self.expr(value)),
                Kind::Alias => format!("let {} = &{}", var.name, self.expr(value)),
                _ => format!("let {} = {}", var.name, self.expr(value)),
            },
            Stmt::Assign(place, Some(op @ ("+" | "-")), value)
                if value.op == Op::Literal(vec![1])
                    && matches!(place.ty, Type::Scalar(Scalar::U32 | Scalar::I32)) =>
            {
                format!("{}{op}{op}", self.expr(place))
            }
            Stmt::Assign(place, op, value) => {
                format!("{} {}= {}", self.expr(place), op.unwrap_or(""), self.expr(value))
            }
            Stmt::Eval(call) => self.expr(call),
            Stmt::If(branches, otherwise) => {
                let mut parts = Vec::new();
                for (condition, block) in branches {
                    parts.push(format!("if {} {}", self.expr(condition), self.block(block, depth)));
                }
                parts.extend((!otherwise.is_empty()).then(|| self.block(otherwise, depth)));
                parts.join(" else ")
            }
            Stmt::Switch(selector, cases) => {
                let mut lines = Vec::new();
                for (labels, block) in cases {
                    let label = |label: &Option<Number>| {
                        label.map_or("default".into(), |n| scalar(selector.ty.scalar(), n))
                    };
                    let labels: Vec<_> = labels.iter().map(label).collect();
                    let block = self.block(block, depth + 1);
                    lines.push(format!("case {}: {block}", labels.join(", ")));
                }
                format!("switch {} {}", self.expr(selector), braces(lines, depth))
            }
            Stmt::For(start, condition, update, body) => {
                let (condition, body) = (self.expr(condition), self.block(body, depth));
                match [start, update].map(|part| part.first().map(|stmt| self.stmt(stmt, depth))) {
                    [None, None] => format!("while {condition} {body}"),
                    parts => {
                        let [start, update] = parts.map(Option::unwrap_or_default);
                        format!("for ({start}; {condition}; {update}) {body}")
                    }
                }
            }
            Stmt::Loop(body, continuing, until) => {
                let mut lines = self.lines(body, depth);
                let mut last = self.lines(continuing, depth + 1);
                last.extend(until.as_ref().map(|until| format!("break if {};", self.expr(until))));
                if !last.is_empty() {
                    lines.push(format!("continuing {}", braces(last, depth + 1)));
                }
                format!("loop {}", braces(lines, depth))
            }
            Stmt::Break => "break".into(),
            Stmt::Continue => "continue".into(),
            Stmt::Return(None) => "return".into(),
            Stmt::Return(Some(value)) => format!("return {}", self.expr(value)),
            Stmt::Barrier(Kind::Workgroup) => "workgroupBarrier()".into(),
            Stmt::Barrier(_) => "storageBarrier()".into(),
        }
    }

    fn expr(&mut self, Expr { op, ty, args: operands }: &Expr) -> String {
        let mut args: Vec<_> = operands.iter().map(|arg| self.expr(arg)).collect();
        let component = |index: &usize| char::from(b"xyzw"[*index]);
        match op {
            Op::Literal(numbers) => self.literal(ty, numbers),
            Op::Name(var) if matches!(var.kind, Kind::Alias | Kind::Pointer(_)) => {
                format!("(*{})", var.name)
            }
            Op::Name(var) => {
                self.named.insert(var.id);
                var.name.clone()
            }
            Op::Index => format!("{}[{}]", args[0], args[1]),
            Op::Member(index) => match operands[0].ty {
                Type::Struct(_) => format!("{}.m{index}", args[0]),
                _ => format!("{}.{}", args[0], component(index)),
            },
            Op::Swizzle(picks) => {
                format!("{}.{}", args[0], picks.iter().map(component).collect::<String>())
            }
            Op::Construct | Op::Convert => format!("{}({})", self.ty(ty), args.join(", ")),
            Op::Bitcast => format!("bitcast<{ty}>({})", args[0]),
            Op::Unary(op) => format!("({op}{})", args[0]),
            Op::Binary(op) => format!("({} {op} {})", args[0], args[1]),
            Op::Builtin(name) => format!("{name}({})", args.join(", ")),
            Op::Atomic(name @ "atomicCompareExchangeWeak") => {
                let member = if *ty == BOOL { "exchanged" } else { "old_value" };
                format!("{name}(&{}).{member}", args.join(", "))
            }
            Op::Atomic(name) => format!("{name}(&{})", args.join(", ")),
            Op::Ticket => format!("atomicAdd(&{}, {TICKET_STEP}u)", args[0]),
            Op::ArrayLength => format!("arrayLength(&{})", args[0]),
            Op::UniformLoad => format!("workgroupUniformLoad(&{})", args[0]),
            Op::Call(index) => {
                let (name, helper) = (format!("h{index}"), &self.program.helpers[*index]);
                if !self.helpers.contains_key(index) {
                    let text = self.function(&name, helper);
                    self.helpers.insert(*index, text);
                }
                for (arg, param) in args.iter_mut().zip(&helper.params) {
                    if param.kind != Kind::Let {
                        arg.insert(0, '&');
                    }
                }
                format!("{name}({})", args.join(", "))
            }
        }
    }

    fn literal(&mut self, ty: &Type, mut numbers: &[Number]) -> String {
        if let Type::Scalar(s) = ty {
            return scalar(*s, numbers[0]);
        }
        let mut parts = Vec::new();
        if numbers.iter().any(|&n| n != 0) {
            while !numbers.is_empty() {
                let part = ty.part(parts.len());
                let (head, rest) = numbers.split_at(part.count());
                parts.push(self.literal(&part, head));
                numbers = rest;
            }
        }
        format!("{}({})", self.ty(ty), parts.join(", "))
    }
}

fn scalar(scalar: Scalar, number: Number) -> String {
    match scalar {
        Scalar::Bool => (number != 0).to_string(),
        Scalar::U32 => format!("{number}u"),
        Scalar::I32 if number >= 0 => format!("{number}i"),
        Scalar::U64 => format!("{number}lu"),
        Scalar::I64 if number == i64::MIN.into() => format!("i64({} - 1)", number + 1),
        Scalar::I32 | Scalar::I64 => format!("{scalar}({number})"),
        _ => format!("{scalar}({:?})", number as f64 / ONE as f64),
    }
}

fn braces(lines: Vec<String>, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let lines: String = lines.iter().map(|line| format!("{indent}  {line}\n")).collect();
    format!("{{\n{lines}{indent}}}")
}
