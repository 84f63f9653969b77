//! `metadata.rollout.success_exit_codes`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::Labels;

/// The exit codes with which a chart's Jobs and pods count as successful.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SuccessCodes(Vec<(Labels, ExitCodes)>);

impl SuccessCodes {
    /// Rules in order of precedence. Empty labels match every object.
    pub fn new(rules: Vec<(Labels, ExitCodes)>) -> Self {
        Self(rules)
    }

    /// Whether `code` is a success for an object with these labels. The first rule that matches decides; 0 always is.
    pub fn accepts(&self, labels: &Labels, code: i64) -> bool {
        code == 0 || self.rule(labels).is_some_and(|codes| codes.contains(code))
    }

    /// Whether a rule covers an object with these labels, and does not accept `code`.
    pub(crate) fn rejects(&self, labels: &Labels, code: i64) -> bool {
        self.rule(labels).is_some() && !self.accepts(labels, code)
    }

    fn rule(&self, labels: &Labels) -> Option<&ExitCodes> {
        let matches = |wanted: &Labels| wanted.iter().all(|(key, value)| labels.get(key) == Some(value));
        self.0.iter().find(|(wanted, _)| matches(wanted)).map(|(_, codes)| codes)
    }
}

/// A list such as `0,3-5`.
#[derive(Clone, Debug, PartialEq)]
pub struct ExitCodes(Vec<RangeInclusive<i64>>);

impl ExitCodes {
    fn contains(&self, code: i64) -> bool {
        self.0.iter().any(|range| range.contains(&code))
    }
}

/// The first fault in a list of exit codes.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExitCodesError {
    /// The list is longer than 100 characters.
    #[error("the list is longer than 100 characters")]
    TooLong,
    /// An item is neither a number nor a range.
    #[error("`{0}` is not a valid int; write codes as in `0,3-5`, with no spaces")]
    NotAnInteger(String),
    /// A range holds fewer than three codes.
    #[error("`{0}` is an invalid range: its end must be at least 2 above its start")]
    InvalidRange(String),
    /// An item starts on the end of the one before it.
    #[error("`{0}` holds a duplicate value")]
    Duplicate(String),
    /// An item starts below the end of the one before it.
    #[error("values not ordered: `{0}` must start above the item before it")]
    Unordered(String),
}

impl FromStr for ExitCodes {
    type Err = ExitCodesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > 100 {
            return Err(ExitCodesError::TooLong);
        }
        let mut ranges: Vec<RangeInclusive<i64>> = Vec::new();
        for item in text.split(',') {
            let number = |text: &str| text.parse::<i64>().map_err(|_| ExitCodesError::NotAnInteger(item.into()));
            // A dash in first place is a sign.
            let range = match item.char_indices().skip(1).find(|&(_, c)| c == '-') {
                None => number(item)?..=number(item)?,
                Some((dash, _)) => match (number(&item[..dash])?, number(&item[dash + 1..])?) {
                    (low, high) if i128::from(high) >= i128::from(low) + 2 => low..=high,
                    _ => return Err(ExitCodesError::InvalidRange(item.into())),
                },
            };
            match ranges.last().map(|previous| range.start().cmp(previous.end())) {
                Some(std::cmp::Ordering::Equal) => return Err(ExitCodesError::Duplicate(item.into())),
                Some(std::cmp::Ordering::Less) => return Err(ExitCodesError::Unordered(item.into())),
                _ => ranges.push(range),
            }
        }
        Ok(Self(ranges))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_lists_hold_exactly_their_codes() {
        let cases: [(&str, &[i64]); 6] = [
            ("0,2,5-7", &[0, 2, 5, 6, 7]),
            ("1-3,4-6", &[1, 2, 3, 4, 5, 6]),
            ("-3--1", &[-3, -2, -1]),
            ("-1-1", &[-1, 0, 1]),
            ("+1,007,300", &[1, 7, 300]),
            ("399-9999999999", &[399]),
        ];
        for (text, expected) in cases {
            let codes: ExitCodes = text.parse().unwrap();
            assert_eq!((-9..400).filter(|&code| codes.contains(code)).collect::<Vec<_>>(), expected, "{text}");
        }
    }

    #[test]
    fn the_first_fault_is_reported() {
        let cases: [(&str, &[&str]); 4] = [
            ("invalid range", &["1-2", "1-1", "5-3", "1--3", "9223372036854775807-9223372036854775807"]),
            ("duplicate value", &["1,1", "1-3,3", "1-3,3-5"]),
            ("not ordered", &["2,1", "0,-1", "1-5,3", "1-5,2-9", "2,1,a"]),
            ("not a valid int", &["a", "0, 1", "-", "1-", "--1", "1-3-5", "0x1", "", "0,", ",0", "é-é"]),
        ];
        for (message, texts) in cases {
            for text in texts {
                let error = text.parse::<ExitCodes>().unwrap_err().to_string();
                assert!(error.contains(message), "{text}: {error}");
            }
        }
    }

    #[test]
    fn the_first_matching_rule_decides_and_zero_always_passes() {
        let db = Labels::from([("app".into(), "db".into())]);
        let codes = SuccessCodes::new(vec![(db.clone(), "3".parse().unwrap()), (Labels::new(), "4".parse().unwrap())]);
        assert!(codes.accepts(&db, 0) && codes.accepts(&db, 3) && !codes.accepts(&db, 4));
        assert!(codes.accepts(&Labels::new(), 4) && !codes.accepts(&Labels::new(), 3));
    }
}
