//! Sentences, quote marks and line numbers around code that has no fences.

use crate::edit::{Notes, lines};
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::is_builtin;
use warpdiff_syntax::cpp::lex::Code;
use warpdiff_syntax::cpp::tokens::{Kind, Tokens};

const EVERYDAY: &str = "the is are was i my we our it with when what why how have has an of to on here this that but get gives code kernel";
const GREETINGS: &str = "hi hello hey thanks thank regards cheers dear edit update output";
const KEYWORDS: &str =
    "template static inline extern typedef using namespace struct class enum union const constexpr dim3 size_t";
const DIRECTIVES: &str = "include define undef if ifdef ifndef elif else endif pragma error warning line";

/// Takes off what stands before every line: a reply's `>`, or a listing's numbers.
pub(crate) fn without_margin(text: String, notes: &mut Notes) -> String {
    let filled = || text.lines().map(str::trim_start).filter(|line| !line.is_empty());
    let digits = |line: &str| line.bytes().take_while(u8::is_ascii_digit).count();
    let numbers = || filled().map(|line| line[..digits(line)].parse::<u32>().ok());
    let counts_up = numbers().zip(numbers().skip(1)).all(|pair| matches!(pair, (Some(a), Some(b)) if a < b));
    let rest: fn(&str) -> &str = match filled().nth(1) {
        Some(_) if filled().all(|line| line.starts_with('>')) => {
            notes.add(1, "Removed the `>` that quotes each line.");
            |line| line.trim_start().get(1..).unwrap_or_default()
        }
        Some(_) if counts_up => {
            notes.add(1, "Removed the number before each line.");
            |line| {
                line.trim_start()
                    .trim_start_matches(|letter: char| letter.is_ascii_digit())
                    .trim_start_matches([':', '.', '|'])
            }
        }
        _ => return text,
    };
    text.split('\n').map(rest).map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

fn first_word(line: &str) -> &str {
    line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default()
}

fn starts_as_code(line: &str) -> bool {
    let word = first_word(line);
    let is_directive = line.strip_prefix('#').is_some_and(|rest| among(first_word(rest.trim_start()), DIRECTIVES));
    let is_marked =
        word.starts_with("__") || line.starts_with("global void") || line.starts_with("//") || line.starts_with("/*");
    is_directive
        || is_marked
        || (line.starts_with("include") && line.ends_with(['>', '"']))
        || (line.starts_with("define ") && line.split_whitespace().count() == 3)
}

/// True of no line of C++ that is outside every bracket and comment.
fn is_sentence(line: &str) -> bool {
    let line = line.split("//").next().unwrap_or_default().split("/*").next().unwrap_or_default().trim_end();
    if line.is_empty()
        || line.ends_with([';', '{', '}', '\\'])
        || is_builtin(first_word(line))
        || among(first_word(line), KEYWORDS)
    {
        return false;
    }
    let words: Vec<String> = line
        .split_whitespace()
        .take(40)
        .map(|word| word.trim_end_matches([',', '.', ':', '?', '!']).to_lowercase())
        .collect();
    let is_plain = |word: &String| word.chars().all(|letter| letter.is_alphabetic() || "'’".contains(letter));
    let has_phrase =
        words.windows(3).any(|three| three.iter().all(is_plain) && three.iter().any(|word| among(word, EVERYDAY)));
    let is_greeting = words.first().is_some_and(|word| among(word, GREETINGS)) && line.starts_with(char::is_uppercase);
    let is_markup = line.starts_with(['#', '`', '$']) || line.starts_with("[code") || line.starts_with("~~~");
    has_phrase
        || is_greeting
        || is_markup
        || (line.ends_with([':', '?', '.', '。', '：']) && words.iter().all(is_plain))
}

/// Where in the code the lines so far have left off.
#[derive(Default)]
struct Position {
    depth: usize,
    in_comment: bool,
    is_continued: bool,
}

impl Position {
    fn advance(&mut self, line: &str) {
        let was_directive = self.is_continued || line.starts_with('#');
        self.is_continued = line.ends_with('\\');
        // A word after the line shows whether a comment is still open.
        let probe = format!("{}{}\n@", if self.in_comment { "/*" } else { "" }, line.trim_end_matches('\\'));
        let code = Code::new(&probe);
        self.in_comment = code.tokens.text(code.tokens.len().wrapping_sub(1)) != "@" && probe.contains("/*");
        for token in code.tokens.iter().filter(|token| token.kind == Kind::Mark && !was_directive) {
            match token.text {
                "{" | "(" => self.depth += 1,
                "}" | ")" => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }
}

/// None unless some line is surely a sentence. Then only what looks like code is kept.
pub(super) fn without_prose(text: &str, notes: &mut Notes) -> Option<String> {
    let all: Vec<&str> = text.split('\n').collect();
    let (mut position, mut has_sentence, mut is_code) = (Position::default(), false, Vec::new());
    let mut in_declaration = false;
    for (at, line) in all.iter().map(|line| line.trim()).enumerate() {
        let is_inside = position.depth > 0 || position.in_comment || position.is_continued;
        let is_sure = is_inside || line.is_empty() || starts_as_code(line);
        let is_prose = !is_sure && is_sentence(line);
        let bare = line.split("//").next().unwrap_or_default().trim_end();
        let opens_next = all.get(at + 1).is_some_and(|next| next.trim_start().starts_with('{'));
        let is_declaration = is_builtin(first_word(line)) || among(first_word(line), KEYWORDS);
        let is_likely = bare.ends_with([';', '{', '}', '('])
            || bare.ends_with("*/")
            || opens_next
            || is_declaration
            || in_declaration;
        has_sentence |= is_prose;
        is_code.push(is_sure || (is_likely && !is_prose));
        if is_code[at] && !line.is_empty() {
            in_declaration = !bare.is_empty()
                && !bare.ends_with([';', '}', '/'])
                && !line.starts_with('#')
                && !position.is_continued;
            position.advance(line);
        } else {
            in_declaration = false;
        }
    }
    has_sentence.then(|| keep(&all, &is_code, notes))
}

/// PTX runs from its `.version` to its last brace, or to the `.file` lines after that.
pub(super) fn around_ptx(text: &str, notes: &mut Notes) -> Option<String> {
    let all: Vec<&str> = text.split('\n').collect();
    let first = all.iter().position(|line| line.trim_start().starts_with(".version"))?;
    let is_ptx = |line: &&str| {
        line.trim_start().starts_with('.')
            || line.split("//").next().is_some_and(|code| code.trim_end().ends_with(['}', ';']))
    };
    let last = all.iter().rposition(is_ptx)?;
    let is_comment = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("//");
    let is_code: Vec<bool> =
        all.iter().enumerate().map(|(at, line)| (first..=last).contains(&at) || is_comment(line)).collect();
    let is_bare = Code::new(&all[..first].join("\n")).runs().all(<[_]>::is_empty)
        && Code::new(&all[last + 1..].join("\n")).tokens.is_empty();
    (!is_bare).then(|| keep(&all, &is_code, notes))
}

fn keep(all: &[&str], is_code: &[bool], notes: &mut Notes) -> String {
    let mut at = 0;
    while let Some(first) = (at..all.len()).find(|&line| !is_code[line]) {
        at = (first..all.len()).find(|&line| is_code[line] && !all[line].trim().is_empty()).unwrap_or(all.len());
        let last = (first..at).rfind(|&line| !is_code[line]).unwrap_or(first);
        notes.add(first as u32 + 1, format!("Set aside the prose on {}.", lines(first as u32 + 1, last as u32 + 1)));
    }
    all.iter().zip(is_code).map(|(line, is_code)| if *is_code { line } else { "" }).collect::<Vec<_>>().join("\n")
}
