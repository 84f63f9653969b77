//! Tells Armada's documents from the rest of a stream.

use super::{Finding, Position, Subject, suggestion};
use crate::yaml::{self, Node, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Chart,
    ChartGroup,
    Manifest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

const SCHEMAS: [(&str, Kind, Version); 6] = [
    ("armada/Chart/v1", Kind::Chart, Version::V1),
    ("armada/Chart/v2", Kind::Chart, Version::V2),
    ("armada/ChartGroup/v1", Kind::ChartGroup, Version::V1),
    ("armada/ChartGroup/v2", Kind::ChartGroup, Version::V2),
    ("armada/Manifest/v1", Kind::Manifest, Version::V1),
    ("armada/Manifest/v2", Kind::Manifest, Version::V2),
];

/// An Armada document whose `data` has not been looked at.
#[derive(Clone)]
pub(super) struct Document {
    pub kind: Kind,
    pub version: Version,
    pub subject: Subject,
    pub root: Node,
}

impl Document {
    pub fn name(&self) -> &str {
        &self.subject.name
    }

    /// Why this looks like Deckhand's input rather than its output, if it does.
    pub fn deckhand_feature(&self) -> Option<&'static str> {
        let metadata = self.root.get("metadata")?;
        let layering = |key| metadata.get("layeringDefinition").and_then(|layering| layering.get(key));
        if layering("abstract").is_some_and(|flag| matches!(flag.value, Value::Bool(true))) {
            Some("it is abstract")
        } else if layering("parentSelector").is_some() {
            Some("it inherits from a parent")
        } else {
            metadata.get("substitutions")?.as_list().filter(|list| !list.is_empty()).map(|_| "it has substitutions")
        }
    }
}

/// Armada documents gathered from any number of streams, with the faults met on the way.
#[derive(Clone, Default)]
pub struct Documents {
    pub(super) list: Vec<Document>,
    pub(super) findings: Vec<Finding>,
    /// The first stream, which findings about the whole input point to.
    pub(super) first_stream: Option<Position>,
    /// Whether a stream could not be read, so that a missing name proves nothing.
    pub(super) incomplete: bool,
}

impl Documents {
    /// Adds the documents of one YAML stream, passing over foreign and empty ones. `name` is for messages.
    pub fn add(&mut self, name: &str, bytes: &[u8]) {
        self.first_stream.get_or_insert_with(|| Position::whole(name));
        let documents = self.parse(name, bytes).0;
        self.list.extend(documents);
    }

    pub(super) fn unreadable(&mut self, finding: Finding) {
        self.incomplete = true;
        self.findings.push(finding);
    }

    /// The stream's Armada documents, and where its foreign ones are.
    pub(super) fn parse(&mut self, name: &str, bytes: &[u8]) -> (Vec<Document>, Vec<Position>) {
        let parsed = yaml::decode(bytes, name).and_then(|text| yaml::parse(&text, name));
        let (mut documents, mut foreign) = (Vec::new(), Vec::new());
        for parsed in parsed.map_err(|error| self.unreadable(error.into())).unwrap_or_default() {
            let position = parsed.root.position.clone();
            if parsed.root.is_null() {
                continue;
            }
            let Some(document) = self.recognise(parsed.root) else {
                foreign.push(position);
                continue;
            };
            for key in &parsed.repeated_keys {
                let message = format!("the key `{}` is repeated; only its last value counts", yaml::scalar_text(key));
                self.findings.push(Finding::warning(&key.position, message).about(&document.subject));
            }
            documents.push(document);
        }
        (documents, foreign)
    }

    pub(super) fn recognise(&mut self, root: Node) -> Option<Document> {
        let schema = root.get("schema").and_then(Node::as_str);
        let Some(&(schema, kind, version)) = SCHEMAS.iter().find(|(name, ..)| Some(*name) == schema) else {
            self.findings.extend(near_miss(&root));
            return None;
        };
        let name = root.get("metadata").and_then(|metadata| metadata.get("name")).filter(|name| !name.is_null());
        let Some(name) = name.map(yaml::scalar_text).filter(|name| !name.is_empty()) else {
            self.findings
                .push(Finding::error(&root.position, format!("this {schema} document has no `metadata.name`")));
            return None;
        };
        Some(Document { kind, version, subject: Subject { schema: schema.into(), name }, root })
    }
}

/// A warning for a foreign document that was probably meant to be Armada's.
fn near_miss(root: &Node) -> Option<Finding> {
    let armadas = |value: &Node| value.as_str().is_some_and(|text| text.trim().to_lowercase().starts_with("armada/"));
    let (key, value) = root.as_map()?.iter().find(|(_, value)| armadas(value))?;
    let message = match (key.as_str()?, value.as_str()?) {
        ("schema", schema) => {
            let hint = suggestion(schema, SCHEMAS.map(|(name, ..)| name));
            format!("the schema `{schema}` is unknown, so this document is passed over{hint}")
        }
        (key, _) => {
            let hint = Some(suggestion(key, ["schema"])).filter(|hint| !hint.is_empty())?;
            format!("this document has the key `{key}` and no schema, so it is passed over{hint}")
        }
    };
    Some(Finding::warning(&key.position, message))
}
