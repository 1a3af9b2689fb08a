//! A three-way merge, which lets the settings follow the source without losing what the user typed.

use serde_json::{Map, Value};

type Fields = Map<String, Value>;

/// What means nothing for another kernel.
const OF_ONE_KERNEL: [&str; 8] = ["kernel", "params", "args", "block", "block_found", "threads", "grid", "shared"];

/// `sum` for `sum<float>`.
pub(super) fn without_template(kernel: &str) -> &str {
    kernel.split('<').next().unwrap_or_default().trim()
}

/// One of the three versions of a table, with the path at which its guesses are listed.
#[derive(Clone)]
struct Side<'a> {
    table: Option<&'a Fields>,
    prefix: String,
    guessed: &'a Value,
}

impl<'a> Side<'a> {
    fn of(manifest: &'a Fields) -> Self {
        Self { table: Some(manifest), prefix: String::new(), guessed: manifest.get("guessed").unwrap_or(&Value::Null) }
    }

    fn get(&self, key: &str) -> Option<&'a Value> {
        self.table?.get(key)
    }

    fn is_guess(&self, key: &str) -> bool {
        self.guessed.as_array().is_some_and(|paths| paths.contains(&format!("{}{key}", self.prefix).into()))
    }

    fn params(&self) -> Self {
        Self { table: self.get("params").and_then(Value::as_object), prefix: "params.".into(), guessed: self.guessed }
    }

    fn args(&self) -> &'a [Value] {
        self.get("args").and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn arg(&self, index: Option<usize>) -> Self {
        let table = index.and_then(|index| self.args().get(index)?.as_object());
        Self { table, prefix: format!("args[{}].", index.unwrap_or_default()), guessed: self.guessed }
    }

    fn signature(&self) -> Vec<&'a Value> {
        self.args().iter().map(|argument| &argument["name"]).collect()
    }
}

/// Keys that the source changed and the user did not take their new value. Adds the paths that are still guesses.
fn merge_table([before, mine, now]: &[Side; 3], prefix: &str, guessed: &mut Vec<Value>) -> Fields {
    let mut merged = Fields::new();
    for key in [mine, now].into_iter().filter_map(|side| side.table).flat_map(Map::keys) {
        let is_untouched = mine.get(key) == before.get(key) || mine.is_guess(key);
        let side = if is_untouched && now.get(key) != before.get(key) { now } else { mine };
        if let Some(value) = side.get(key)
            && merged.insert(key.clone(), value.clone()).is_none()
            && side.is_guess(key)
        {
            guessed.push(format!("{prefix}{key}").into());
        }
    }
    merged
}

/// Arguments are told apart by their names in the source, and the user's by their places.
fn merge_args([before, mine, now]: &[Side; 3], guessed: &mut Vec<Value>) -> Vec<Value> {
    let (old_names, new_names) = (before.signature(), now.signature());
    let in_step = mine.args().len() == old_names.len();
    let is_left_alone = !in_step && old_names == new_names;
    let arg = |index: usize| {
        let sides = if is_left_alone {
            [mine.arg(None), mine.arg(Some(index)), mine.arg(None)]
        } else {
            let same_place = old_names.get(index) == Some(&new_names[index]);
            let old = same_place.then_some(index).or(old_names.iter().position(|name| *name == new_names[index]));
            [before.arg(old.filter(|_| in_step)), mine.arg(old.filter(|_| in_step)), now.arg(Some(index))]
        };
        merge_table(&sides, &format!("args[{index}]."), guessed).into()
    };
    (0..if is_left_alone { mine.args().len() } else { new_names.len() }).map(arg).collect()
}

/// `before` and `now` are what the source suggested at two times, and `mine` is what the user has made of the first.
pub(super) fn merge(before: &Fields, mine: &Fields, now: &Fields) -> Fields {
    let (mut before, mut mine) = (before.clone(), mine.clone());
    // The name that a source has until it is read.
    before.entry("source").or_insert("kernel.cu".into());
    let [old, new] = [&before, now].map(Side::of);
    let was_read = before.len() > 1;
    let is_renamed = old.get("kernel") != new.get("kernel") || old.get("kernel").is_none();
    let kept_names = old.signature().iter().filter(|name| new.signature().contains(name)).count();
    if was_read && is_renamed && kept_names < old.args().len().max(usize::from(!new.args().is_empty())) {
        mine.retain(|key, _| !OF_ONE_KERNEL.contains(&key.as_str()));
        before.retain(|key, _| !OF_ONE_KERNEL.contains(&key.as_str()));
    }

    let (sides, mut guessed) = ([&before, &mine, now].map(Side::of), Vec::new());
    let mut merged = merge_table(&sides, "", &mut guessed);
    // The two say the same thing, and the user's way of saying it stays.
    if let Some(other) = [("threads", "grid"), ("grid", "threads")]
        .iter()
        .find(|(own, _)| mine.contains_key(*own) && merged.contains_key(*own))
    {
        merged.shift_remove(other.1);
        guessed.retain(|path| path != other.1);
    }
    let params = merge_table(&sides.each_ref().map(Side::params), "params.", &mut guessed);
    let args = merge_args(&sides, &mut guessed);
    for (key, is_empty, value) in [
        ("params", params.is_empty(), Value::from(params)),
        ("args", args.is_empty(), args.into()),
        ("guessed", guessed.is_empty(), guessed.into()),
    ] {
        if is_empty {
            merged.shift_remove(key)
        } else {
            merged.insert(key.to_owned(), value)
        };
    }
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(versions: [&Value; 3]) -> Value {
        let [before, mine, now] = versions.map(|version| version.as_object().unwrap());
        merge(before, mine, now).into()
    }

    fn suggested(kernel: &str, args: &[&str], len: &str) -> Value {
        let guessed: Vec<_> = (0..args.len()).map(|index| format!("args[{index}].len")).collect();
        let args: Vec<_> = args.iter().map(|name| json!({ "name": name, "len": len })).collect();
        json!({ "kernel": kernel, "threads": "n", "args": args, "guessed": guessed })
    }

    #[test]
    fn what_the_user_typed_follows_its_argument_and_guesses_follow_the_source() {
        let mine = json!({
            "title": "t", "kernel": "k", "grid": 2, "guessed": ["args[0].len"],
            "args": [{ "name": "x", "len": "n" }, { "name": "y", "len": 7, "expect": 1 }],
        });
        let (before, now) = (suggested("k", &["x", "y"], "n"), suggested("k", &["w", "x", "y"], "2 * n"));
        let wanted = json!({
            "title": "t", "kernel": "k", "grid": 2, "guessed": ["args[0].len", "args[1].len"],
            "args": [{ "name": "w", "len": "2 * n" }, { "name": "x", "len": "2 * n" }, { "name": "y", "len": 7, "expect": 1 }],
        });
        assert_eq!(merged([&before, &mine, &now]), wanted);

        let mut another = suggested("other", &["a"], "n");
        let replaced = merged([&before, &mine, &another]);
        another["title"] = "t".into();
        assert_eq!(replaced, another);
    }

    #[test]
    fn a_confirmed_guess_is_one_again_only_if_it_changes() {
        let before = suggested("k", &["x"], "n");
        let confirmed = json!({ "kernel": "k", "threads": "n", "args": [{ "name": "x", "len": "n" }] });
        assert_eq!(merged([&before, &confirmed, &suggested("k", &["x", "y"], "n")])["guessed"], json!(["args[1].len"]));
        assert_eq!(merged([&before, &confirmed, &suggested("k", &["x"], "4")])["guessed"], json!(["args[0].len"]));
    }
}
