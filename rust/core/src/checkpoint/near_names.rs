//! Suggestions for a name that no tensor has.

/// How many names survive the cheap first pass, and how many are offered.
const SHORTLIST: usize = 256;
const OFFERED: usize = 3;

/// Longer names are compared by their ends alone, which bounds the edit distance's cost.
const COMPARED_CHARS: usize = 200;

/// The names most like `wanted`, best first.
pub(super) fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let same = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b);
    let unshared = |name: &str| {
        let prefix = name.bytes().zip(wanted.bytes()).take_while(same).count();
        let suffix = name.bytes().rev().zip(wanted.bytes().rev()).take_while(same).count();
        (wanted.len().saturating_sub(prefix + suffix), name.len().abs_diff(wanted.len()))
    };
    let mut shortlist: Vec<_> = names.map(|name| (unshared(name), name)).collect();
    if shortlist.len() > SHORTLIST {
        shortlist.select_nth_unstable(SHORTLIST);
        shortlist.truncate(SHORTLIST);
    }
    let end = |name: &str| name.chars().rev().take(COMPARED_CHARS).collect::<String>().to_lowercase();
    let wanted = end(wanted);
    let distance = |name: &str| {
        // A missing or an extra prefix, such as `model.`, is the commonest mistake.
        let name = end(name);
        if name.starts_with(&wanted) || wanted.starts_with(&name) {
            0
        } else {
            strsim::osa_distance(&name, &wanted)
        }
    };
    let mut ranked: Vec<_> =
        shortlist.into_iter().map(|(rough, name)| (distance(name), rough, name)).collect();
    ranked.sort_unstable();
    ranked.into_iter().take(OFFERED).map(|(_, _, name)| name).collect()
}
