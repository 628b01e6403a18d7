//! Finds the first of many patterns that matches a name, without trying each.
//!
//! A config may have a pattern for every layer. Nearly every pattern has some text that a name must hold, such as the
//! layer's number. One search finds all such texts in a name, and only their patterns are run.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use fancy_regex::{Expr, Regex, RegexBuilder};

use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::quantized::settings::Settings;
use crate::support::text::excerpt;

/// Nearly every name holds any shorter text.
const SHORTEST_TEXT_BYTES: usize = 2;

pub(super) struct Patterns {
    /// Each with the number of its group.
    compiled: Vec<(Regex, usize)>,
    texts: AhoCorasick,
    /// For each of `texts`, the pattern that needs it.
    needed_by: Vec<usize>,
    /// The patterns that need no text.
    unconditional: Vec<usize>,
}

/// A name that matches holds at least one of them.
type Choice = Vec<String>;

impl Patterns {
    pub(super) fn new(sources: &[(&str, usize)], settings: &Settings) -> Result<Self> {
        if sources.len() > limits::PATTERNS {
            return Err(Error::limit(
                "the number of patterns in its targets",
                sources.len(),
                limits::PATTERNS,
            ));
        }
        let compiled = sources.iter().map(|(source, group)| Ok((compile(source, settings)?, *group)));
        let compiled = compiled.collect::<Result<_>>()?;

        let choices_of =
            |source| Expr::parse_tree(source).map_or_else(|_| Vec::new(), |tree| choices(&tree.expr));
        let all_choices: Vec<_> = sources.iter().map(|(source, _)| choices_of(source)).collect();
        let mut uses = HashMap::<&str, usize>::new();
        all_choices.iter().flatten().flatten().for_each(|text| *uses.entry(text).or_default() += 1);

        let mut texts = Vec::new();
        let mut needed_by = Vec::new();
        let mut unconditional = Vec::new();
        for (number, choices) in all_choices.iter().enumerate() {
            // The text that the fewest patterns share tells them apart best.
            let useful =
                choices.iter().filter(|choice| choice.iter().all(|text| text.len() >= SHORTEST_TEXT_BYTES));
            match useful.min_by_key(|choice| choice.iter().map(|text| uses[&**text]).sum::<usize>()) {
                Some(choice) => {
                    texts.extend(choice);
                    needed_by.resize(texts.len(), number);
                }
                None => unconditional.push(number),
            }
        }
        let texts = AhoCorasick::new(texts).map_err(|error| settings.unsupported(error.to_string()))?;
        Ok(Self { compiled, texts, needed_by, unconditional })
    }

    /// The group of the first pattern that matches from the start of `module`.
    pub(super) fn first_match(&self, module: &str) -> Result<Option<usize>> {
        if module.len() > limits::PATTERN_BYTES && !self.compiled.is_empty() {
            return Err(Error::limit("the length of its name", module.len(), limits::PATTERN_BYTES));
        }
        let mut candidates = self.unconditional.clone();
        candidates
            .extend(self.texts.find_overlapping_iter(module).map(|found| self.needed_by[found.pattern()]));
        candidates.sort_unstable();
        candidates.dedup();
        for (pattern, group) in candidates.into_iter().map(|number| &self.compiled[number]) {
            let too_costly = |error| {
                let message =
                    format!("the pattern '{}' is over the limit on cost: {error}", excerpt(pattern.as_str()));
                Error::new(ErrorKind::LimitExceeded, message)
            };
            if pattern.is_match(module).map_err(too_costly)? {
                return Ok(Some(*group));
            }
        }
        Ok(None)
    }
}

/// The text that `expression` matches, if it matches no other.
fn literal(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Literal { val, casei: false } => Some(val.clone()),
        Expr::Concat(items) => items.iter().map(literal).collect(),
        _ => None,
    }
}

/// Each of them holds of every name that `expression` matches.
fn choices(expression: &Expr) -> Vec<Choice> {
    match expression {
        Expr::Group(inner) => choices(inner),
        Expr::Concat(items) => {
            let runs = items.chunk_by(|a, b| matches!((a, b), (Expr::Literal { .. }, Expr::Literal { .. })));
            let of_run = |run: &[Expr]| match run.iter().map(literal).collect::<Option<String>>() {
                Some(text) => vec![vec![text]],
                None => run.iter().flat_map(choices).collect(),
            };
            runs.flat_map(of_run).collect()
        }
        Expr::Alt(branches) => {
            let longest = |branch| {
                choices(branch).into_iter().max_by_key(|choice| choice.iter().map(String::len).min())
            };
            let each: Option<Vec<_>> = branches.iter().map(longest).collect();
            each.map(|each| each.concat()).into_iter().collect()
        }
        _ => literal(expression).map(|text| vec![text]).into_iter().collect(),
    }
}

/// As Python's `re.match` takes it.
fn compile(source: &str, settings: &Settings) -> Result<Regex> {
    if source.len() > limits::PATTERN_BYTES {
        return Err(Error::limit(
            "the length of a pattern in its targets",
            source.len(),
            limits::PATTERN_BYTES,
        ));
    }
    RegexBuilder::new(&format!("^(?:{source})"))
        .backtrack_limit(limits::PATTERN_STEPS)
        .delegate_size_limit(limits::COMPILED_PATTERN_BYTES)
        .build()
        .map_err(|error| {
            let cause = error.to_string();
            settings.unsupported(format!(
                "the pattern '{}' cannot be used: {}",
                excerpt(source),
                excerpt(&cause)
            ))
        })
}
