//! `.helmignore` as Armada reads it: whole names and `*suffix`, for templates only.

pub(crate) struct Ignore(Vec<String>);

impl Ignore {
    pub fn new(text: &str) -> Self {
        // Python counts the four separators as white space too.
        let is_space = |c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c);
        Self(text.lines().map(|line| line.trim_matches(is_space).to_owned()).collect())
    }

    /// `name` is the template's name as it would be sent, so it differs between v1 and v2.
    pub fn hides(&self, name: &str) -> bool {
        self.0.iter().any(|line| line == name || (line.starts_with('*') && name.ends_with(line.trim_matches('*'))))
    }
}
