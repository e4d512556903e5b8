//! Reads unified diffs. OpenCode's may hold a whole file as context, which nobody wants to scroll through.

const CONTEXT: usize = 3;
const NO_NEWLINE: &str = "\\ No newline at end of file\n";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Line<'a> {
    /// `+`, `-` or a space.
    pub sign: char,
    /// Its number in each file; in the file that lacks it, the next line's.
    pub old: usize,
    pub new: usize,
    /// With its line ending, if it has one.
    pub text: &'a str,
}

/// The changed lines, in groups, each with a few unchanged ones around it.
pub fn hunks(patch: &str) -> Vec<Vec<Line<'_>>> {
    let mut found = Vec::new();
    for lines in parse(patch) {
        let near = |at: usize| &lines[at.saturating_sub(CONTEXT)..lines.len().min(at + CONTEXT + 1)];
        let shown: Vec<_> = (0..lines.len()).filter(|&at| near(at).iter().any(|it| it.sign != ' ')).collect();
        found.extend(shown.chunk_by(|a, b| a + 1 == *b).map(|run| run.iter().map(|&at| lines[at]).collect()));
    }
    found
}

/// `hunks` as text again, without the names of the files.
pub fn shortened(patch: &str) -> String {
    let mut text = String::new();
    for hunk in hunks(patch) {
        let range = |first: usize, absent: char| {
            let count = hunk.iter().filter(|it| it.sign != absent).count();
            format!("{},{count}", first.saturating_sub(usize::from(count == 0)))
        };
        text += &format!("@@ -{} +{} @@\n", range(hunk[0].old, '+'), range(hunk[0].new, '-'));
        for line in hunk {
            text += &format!("{}{}", line.sign, line.text);
            text.extend(["\n", NO_NEWLINE].into_iter().filter(|_| !line.text.ends_with('\n')));
        }
    }
    text
}

/// The old file, given a patch that holds all of it.
pub fn origin(patch: &str) -> String {
    without('+', patch)
}

/// The new file, likewise.
pub fn outcome(patch: &str) -> String {
    without('-', patch)
}

fn without(sign: char, patch: &str) -> String {
    parse(patch).iter().flatten().filter(|it| it.sign != sign).map(|it| it.text).collect()
}

fn parse(patch: &str) -> Vec<Vec<Line<'_>>> {
    let (mut rows, mut hunks) = (patch.split_inclusive('\n').peekable(), Vec::new());
    while let Some(row) = rows.next() {
        let Some([(mut old, old_end), (mut new, new_end)]) = ranges(row) else { continue };
        let mut lines = Vec::new();
        while let Some(row) = rows.next_if(|it| (old < old_end || new < new_end) && it.starts_with([' ', '+', '-'])) {
            let (sign, text) = (char::from(row.as_bytes()[0]), &row[1..]);
            let is_open = rows.next_if(|it| it.starts_with('\\')).is_some();
            lines.push(Line { sign, old, new, text: text.strip_suffix('\n').filter(|_| is_open).unwrap_or(text) });
            (old, new) = (old + usize::from(sign != '+'), new + usize::from(sign != '-'));
        }
        hunks.push(lines);
    }
    hunks
}

/// Where `@@ -1,2 +1,3 @@` begins and ends in each file.
fn ranges(header: &str) -> Option<[(usize, usize); 2]> {
    let (old, new) = header.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let range = |text: &str| {
        let (first, count) = text.split_once(',').unwrap_or((text, "1"));
        let (first, count) = (first.parse::<u32>().ok()? as usize, count.parse::<u32>().ok()? as usize);
        let first = first + usize::from(count == 0);
        Some((first, first + count))
    };
    Some([range(old)?, range(new)?])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shortened_patch_makes_the_same_change(
            rows in prop::collection::vec(("[ ]|[ ]|[ ]|[ ]|[+-]", "(@@ -1 \\+1 @@|[-+é\\\\ ]{0,3})\r?\n"), 1..40),
        ) {
            let side = |absent| rows.iter().filter(|it| it.0 != absent).map(|it| it.1.as_str()).collect::<Vec<_>>();
            let (before, after) = (side("+"), side("-"));
            let range = |lines: &[&str]| format!("{},{}", lines.len().min(1), lines.len());
            let body: String = rows.iter().map(|(sign, text)| format!("{sign}{text}")).collect();
            let whole = format!("--- a\n+++ a\n@@ -{} +{} @@\n{body}", range(&before), range(&after));
            prop_assert_eq!((origin(&whole), outcome(&whole)), (before.concat(), after.concat()));

            let (short, mut applied) = (shortened(&whole), before.clone());
            for line in parse(&short).iter().flatten() {
                match line.sign {
                    '+' => applied.insert(line.new - 1, line.text),
                    '-' => prop_assert_eq!(applied.remove(line.new - 1), line.text),
                    _ => prop_assert_eq!(before[line.old - 1], line.text),
                }
            }
            prop_assert_eq!(applied, after);
        }
    }

    #[test]
    fn a_missing_final_newline_is_kept() {
        let patch = format!("@@ -0,0 +1,2 @@\n+x\r\n+y\n{NO_NEWLINE}");
        assert_eq!((outcome(&patch), shortened(&patch)), ("x\r\ny".into(), patch));
    }
}
