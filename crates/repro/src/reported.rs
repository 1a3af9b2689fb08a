//! The targets that a report names, by number or by card.

use crate::arch_number;

/// Each costs a build of its own.
const MOST_TARGETS: usize = 3;

/// Cards that go by a letter and a number, with their target.
const CARDS: [(&str, u32); 13] = [
    ("k20 k20m k20xm k40 k40c k40m", 35),
    ("k80", 37),
    ("m40 m60", 52),
    ("p100", 60),
    ("p40", 61),
    ("v100 v100s", 70),
    ("t4", 75),
    ("a100 a800 a30", 80),
    ("a10 a10g a16 a40 a2000 a3000 a4000 a4500 a5000 a5500 a6000", 86),
    ("l4 l20 l40 l40s", 89),
    ("h100 h200 h800 h20 gh200", 90),
    ("b100 b200 gb200", 100),
    ("b300 gb300", 103),
];
/// GeForce cards, by their number without its last two digits.
const SERIES: [(u32, u32); 7] = [(9, 52), (10, 61), (16, 75), (20, 75), (30, 86), (40, 89), (50, 120)];
/// After one of these, a number such as 4090 is a card.
const BEFORE_A_MODEL: [&str; 6] = ["nvidia", "geforce", "gpu", "my", "a", "on"];

/// The first few in a text, from `sm_86`, `compute_86`, `compute capability 8.6`, `RTX 3080` or `A100`.
pub fn reported_targets(text: &str) -> Vec<String> {
    mentions(text, true).into_iter().map(|(_, target)| target).collect()
}

/// The first few cards that a text names, each with its target. Of several with one target, the first.
pub fn reported_cards(text: &str) -> Vec<(String, String)> {
    mentions(text, false)
}

fn mentions(text: &str, with_numbers: bool) -> Vec<(String, String)> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_.".contains(letter));
    let words: Vec<&str> = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).collect();
    let mut found: Vec<(String, String)> = Vec::new();
    for (at, written) in words.iter().enumerate() {
        let word = |at: usize| words.get(at).map(|word| word.to_lowercase()).unwrap_or_default();
        let (before, own, after) = (word(at.wrapping_sub(1)), word(at), word(at + 1));
        let number = numbered(&before, &own).filter(|_| with_numbers).map(|target| (target.clone(), target));
        let mention = number.or_else(|| card(&before, written, &after).map(|(name, sm)| (name, format!("sm_{sm}"))));
        found.extend(mention.filter(|(_, it)| arch_number(it).is_some() && found.iter().all(|(_, known)| known != it)));
        if found.len() == MOST_TARGETS {
            break;
        }
    }
    found
}

fn numbered(before: &str, word: &str) -> Option<String> {
    let is_capability = before == "capability" && word.len() > 1 && word.starts_with(|it: char| it.is_ascii_digit());
    let number = word.strip_prefix("sm_").or(word.strip_prefix("compute_")).or(is_capability.then_some(word))?;
    Some(format!("sm_{}", number.replacen('.', "", 1)))
}

fn card(before: &str, written: &str, after: &str) -> Option<(String, u32)> {
    let word = written.to_lowercase();
    let named = match (before, word.as_str(), after) {
        ("titan", "v", _) => Some(("TITAN V".to_owned(), 70)),
        ("titan", "xp", _) => Some(("TITAN Xp".to_owned(), 61)),
        ("titan", "rtx", _) => Some(("TITAN RTX".to_owned(), 75)),
        ("quadro", "rtx", _) => Some(("Quadro RTX".to_owned(), 75)),
        ("rtx", "pro", _) => Some(("RTX PRO".to_owned(), 120)),
        ("rtx", number, "ada") => Some((format!("RTX {number} Ada"), 89)),
        (_, "gb10", _) => Some(("GB10".to_owned(), 121)),
        ("agx" | "jetson", "orin", _) => Some(("Jetson Orin".to_owned(), 87)),
        _ => None,
    };
    let geforce = || {
        let joined = word.strip_prefix("rtx").or(word.strip_prefix("gtx"));
        let is_branded = joined.is_some() || ["rtx", "gtx"].contains(&before);
        let model: u32 = joined.unwrap_or(&word).trim_end_matches("ti").parse().ok()?;
        // The `RTX 4000` and its like are of other generations than their numbers say.
        let fits = model.is_multiple_of(10) && model % 100 >= 50;
        (fits && (is_branded || model > 2000 && BEFORE_A_MODEL.contains(&before))).then_some(())?;
        let (_, sm) = SERIES.iter().find(|(series, _)| *series == model / 100)?;
        Some((format!("{} {model}", if model < 2000 { "GTX" } else { "RTX" }), *sm))
    };
    // In lower case, `t4` and `a10` are likelier to be variables.
    let is_name = written != word || ["a100", "h100", "v100", "h200", "b200"].contains(&written);
    let lettered = CARDS.iter().find(|(names, _)| is_name && names.split(' ').any(|name| name == word));
    named.or_else(geforce).or(lettered.map(|(_, sm)| (word.to_uppercase(), *sm)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_read_from_numbers_and_cards() {
        assert_eq!(reported_targets("On an RTX 3080 (sm_86), but not a Tesla V100-SXM2."), ["sm_86", "sm_70"]);
        assert_eq!(
            reported_targets("GTX1080Ti; compute capability 8.9; compute_90a; T4"),
            ["sm_61", "sm_89", "sm_90a"]
        );
        assert_eq!(reported_targets("RTX 4000, t4, sm_count, CUDA 12.4, 3080 threads"), [""; 0]);
        assert_eq!(reported_targets("Compute Capability : 86. GPU: 4090, RTX PRO 6000"), ["sm_86", "sm_89", "sm_120"]);
        let names: Vec<String> =
            reported_cards("sm_70, RTX 6000 Ada, h100, RTX A5000").into_iter().map(|it| it.0).collect();
        assert_eq!(names, ["RTX 6000 Ada", "H100", "A5000"]);
    }
}
