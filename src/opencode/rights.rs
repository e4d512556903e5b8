//! Permission rules, and how to give a child session no more than its parent has.
//!
//! OpenCode reads an agent's rules and then its session's, and the last that matches decides. Appending the parent's
//! denials would lose their exceptions, and appending its grants would undo the child's own limits.

use serde::{Deserialize, Serialize};

/// Strictest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Allow = 2,
    Ask = 1,
    #[serde(other)]
    Deny = 0,
}

/// One rule. `tool` and `target` may hold the wildcards `*` and `?`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Right {
    pub tool: String,
    pub target: String,
    pub effect: Effect,
}

/// The tools, in either generation, with which a session would start or steer other agents.
const COMMANDING: [&str; 8] =
    ["task", "subagent", "delegate", "delegation_*", "todowrite", "plan_save", "plan_enter", "plan_exit"];

/// The session rules of a child: for everything, the stricter of the two verdicts.
pub fn of_child(parent: &[Right], agent: &[Right]) -> Vec<Right> {
    let unmatched = [Right::whole("*", Effect::Ask)];
    let mut rules = stricter(&[&unmatched, parent].concat(), &[&unmatched, agent].concat());
    rules.extend(COMMANDING.map(|tool| Right::whole(tool, Effect::Deny)));
    rules
}

pub fn none() -> Vec<Right> {
    vec![Right::whole("*", Effect::Deny)]
}

/// Each rule of `outer` becomes a block that repeats `inner` within that rule's scope.
fn stricter(outer: &[Right], inner: &[Right]) -> Vec<Right> {
    let mut rules: Vec<Right> = Vec::new();
    for (at, scope) in outer.iter().enumerate() {
        let first = inner.iter().rposition(|it| it.covers(scope)).unwrap_or(0);
        let mut strictest = scope.effect;
        for rule in inner[first..].iter().filter(|it| it.overlaps(scope)) {
            strictest = strictest.min(rule.effect);
            let narrowed = match scope.within(rule) {
                Some(exact) => exact,
                None if rule.effect >= scope.effect => continue,
                // No one pattern says what the two have in common, so the whole scope is tightened.
                None => Right { effect: strictest, ..scope.clone() },
            };
            let is_shadowed = outer[at + 1..].iter().any(|it| it.covers(&narrowed) || it.covers(rule));
            let before = rules.iter().rfind(|it| it.overlaps(&narrowed));
            let is_implied = before.is_some_and(|it| it.effect == narrowed.effect && it.covers(&narrowed));
            if !is_shadowed && !is_implied {
                rules.push(narrowed);
            }
        }
    }
    rules
}

impl Right {
    fn whole(tool: &str, effect: Effect) -> Right {
        Right { tool: tool.into(), target: "*".into(), effect }
    }

    fn covers(&self, other: &Right) -> bool {
        covers(&self.tool, &other.tool) && covers(&self.target, &other.target)
    }

    fn overlaps(&self, other: &Right) -> bool {
        overlaps(&self.tool, &other.tool) && overlaps(&self.target, &other.target)
    }

    fn within(&self, other: &Right) -> Option<Right> {
        let narrower = |a: &str, b: &str| [(a, b), (b, a)].iter().find(|it| covers(it.0, it.1)).map(|it| it.1.into());
        let (tool, target) = (narrower(&self.tool, &other.tool)?, narrower(&self.target, &other.target)?);
        Some(Right { tool, target, effect: self.effect.min(other.effect) })
    }
}

/// `git *` also matches a bare `git`.
fn forms(pattern: &str) -> impl Iterator<Item = &str> {
    [Some(pattern), pattern.strip_suffix(" *")].into_iter().flatten()
}

/// Whether `wide` surely matches all that `narrow` does.
fn covers(wide: &str, narrow: &str) -> bool {
    let spans = |wide: &str, narrow: &str| {
        let narrow: Vec<_> = narrow.chars().collect();
        // Which lengths of `narrow` the start of `wide` can stand for.
        let mut reached: Vec<_> = (0..=narrow.len()).map(|it| it == 0).collect();
        for sign in wide.chars() {
            let before = reached.clone();
            reached[0] &= sign == '*';
            for (at, &letter) in narrow.iter().enumerate() {
                reached[at + 1] = match sign {
                    '*' => before[at + 1] || reached[at],
                    _ => before[at] && (sign == letter || (sign == '?' && letter != '*')),
                };
            }
        }
        reached[narrow.len()]
    };
    forms(narrow).all(|narrow| forms(wide).any(|wide| spans(wide, narrow)))
}

/// Whether anything might match both.
fn overlaps(one: &str, other: &str) -> bool {
    let is_wild = |it: char| it == '*' || it == '?';
    let is_fixed = |&(a, b): &(char, char)| !is_wild(a) && !is_wild(b);
    let may_meet = |a: &str, b: &str| match (a.contains(is_wild), b.contains(is_wild)) {
        (false, _) => covers(b, a),
        (_, false) => covers(a, b),
        _ => {
            let starts = a.chars().zip(b.chars()).take_while(is_fixed);
            starts.chain(a.chars().rev().zip(b.chars().rev()).take_while(is_fixed)).all(|(a, b)| a == b)
        }
    };
    forms(one).any(|a| forms(other).any(|b| may_meet(a, b)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Effect::*;
    use super::*;

    fn rules(rows: &[(&str, &str, Effect)]) -> Vec<Right> {
        rows.iter().map(|&(tool, target, effect)| Right { tool: tool.into(), target: target.into(), effect }).collect()
    }

    fn verdict(rules: &[Right], tool: &str, target: &str) -> Effect {
        rules.iter().rfind(|it| covers(&it.tool, tool) && covers(&it.target, target)).map_or(Ask, |it| it.effect)
    }

    #[test]
    fn exceptions_on_both_sides_are_kept() {
        let user = [("bash", "*", Ask), ("bash", "git *", Allow), ("bash", "* --force", Deny)];
        let plan = rules(&[&[("*", "*", Allow), ("edit", "*", Deny), ("edit", "plans/*", Allow)], &user[..]].concat());
        let agent = rules(&[&[("*", "*", Allow), ("web*", "*", Deny)], &user[..]].concat());
        let child = [agent.clone(), of_child(&plan, &agent)].concat();
        for (tool, target, expected) in [
            ("edit", "main.rs", Deny),
            ("edit", "plans/a", Allow),
            ("webfetch", "x", Deny),
            ("read", "x", Allow),
            ("bash", "ls", Ask),
            ("bash", "git", Allow),
            ("bash", "git push --force", Deny),
            ("delegate", "x", Deny),
        ] {
            assert_eq!(verdict(&child, tool, target), expected, "{tool} {target}");
        }
    }

    fn any_rules() -> impl Strategy<Value = Vec<Right>> {
        let rule = ("[ab*]", "[ab *?]{0,3}|\\*", prop::sample::select(vec![Deny, Ask, Allow]));
        prop::collection::vec(rule.prop_map(|(tool, target, effect)| Right { tool, target, effect }), 0..7)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_child_has_no_more_than_either(parent in any_rules(), agent in any_rules(), uses in prop::collection::vec(("[ab]", "[ab ]{0,3}"), 60)) {
            let child = [agent.clone(), of_child(&parent, &agent)].concat();
            for (tool, target) in uses {
                let most = verdict(&parent, &tool, &target).min(verdict(&agent, &tool, &target));
                prop_assert!(verdict(&child, &tool, &target) <= most, "{tool} {target:?}");
            }
        }
    }
}
