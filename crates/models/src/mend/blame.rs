//! Which part of a request a refusal is about.
//!
//! The provider's words are only searched for names that the request holds. So whatever comes out is Candor's own text.

use std::{collections::BTreeSet, fmt};

use candor_protocol::stored::Mends;
use serde_json::{Map, Value};

use super::{
    body::{Body, is_cap, leaf},
    statement::{Statement, statements},
};
use crate::{Fault, FaultKind, Model, Rejection, Request, Transient, anthropic::PLACEHOLDER_TOOL};

// Wordings, in lower case.
const UNKNOWN_FIELD: &[&str] = &[
    "unsupported",
    "not support",
    "n't support",
    "unknown",
    "unrecognized",
    "unrecognised",
    "unexpected",
    "not permitted",
    "not allowed",
    "extra_forbidden",
    "additional propert",
    "extraneous",
    "deprecated",
    "instead",
];
const OUT_OF_RANGE: &[&str] = &["range", "between", "exceed", "at most", "less than", "too high", "too big", "<="];
const ABOUT_A_SCHEMA: &[&str] = &["schema", "parameters"];
const ABOUT_A_TOOL: &[&str] = &["tool", "function", "schema"];
const TEXT_ONLY: &[&str] = &[
    "content.type",
    "content type",
    "['text']",
    "unknown variant `image",
    "unknown variant `input_image",
    "text-only",
    "text only",
    "only text",
    "only supports text",
    "be a string",
    "be a valid string",
    "expected a string",
    "expected string",
    "multimodal",
    "multi-modal",
    "modalit",
    " vision",
    "accept image",
    "image input",
];
/// A list of what would be right that has images in it.
const TAKES_IMAGES: &[&str] = &["text or image"];
/// Without these the provider would keep the conversation, or spend past the operator's cap. Only a refusal that
/// names one takes it out.
const NEVER_GUESSED: [&str; 2] = ["store", "max_output_tokens"];

/// What a refusal is about, in terms of the request.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Blame {
    /// The first part that the provider named.
    pub named: Option<Named>,
    /// The parts that it named, that were sent, and that the request can do without.
    pub mends: Mends,
    /// The parts that might be at fault, if those are not.
    pub suspects: Mends,
    /// The tool that it named is the first. A provider that takes no tool at all names that one too.
    pub names_first_tool: bool,
}

/// A part of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Named {
    /// A field that Candor wrote, by its path.
    Field(String),
    /// A field of the operator's `extra_body`.
    Extra(String),
    /// A tool, by the name under which it was sent.
    Tool(String),
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(path) => write!(f, "the field `{path}`"),
            Self::Extra(name) => write!(f, "the field `{name}` of `extra_body`"),
            Self::Tool(name) => write!(f, "the tool `{name}`"),
        }
    }
}

/// Adds to `fault` what the body of its response names in `request`, and corrects its kind if that shows it wrong.
pub(crate) fn explain(model: &Model, request: &Request, response: &[u8], fault: Fault) -> Fault {
    let render = || Body::read(model.api(), &model.clone().mended(Mends::default()).render(request));
    let made = model.mends.as_deref().cloned().unwrap_or_default();
    explain_for(render, &made, &model.provider.extra_body, response, fault)
}

/// The same for any body, which is rendered only if it is needed.
pub(super) fn explain_for(
    render: impl FnOnce() -> Option<Body>,
    made: &Mends,
    extra: &Map<String, Value>,
    response: &[u8],
    mut fault: Fault,
) -> Fault {
    let statements = statements(response);
    let says = |wordings| statements.iter().any(|statement| statement.says(wordings));
    let is_unexplained = fault.kind == FaultKind::Rejected(Rejection::Invalid);
    // A field's name can look like another complaint, and some gateways pass a refusal on as their own failure.
    let may_be_misread = matches!(
        fault.kind,
        FaultKind::BadReasoning | FaultKind::Rejected(Rejection::NoTools) | FaultKind::Transient(Transient::Server)
    );
    let is_unknown_field = says(UNKNOWN_FIELD);
    if !(is_unexplained || (may_be_misread && is_unknown_field)) {
        return fault;
    }
    let Some(rendered) = render() else { return fault };
    let sent = rendered.clone().mended(made);
    let paths = &rendered.paths() | &sent.paths();
    let search = Search { rendered, sent, paths, extra, is_unknown_field };
    let mut blame = search.blame(&statements);

    let names_cap = matches!(&blame.named, Some(Named::Field(path)) if is_cap(path));
    let is_avoidable = !blame.mends.is_empty() || matches!(blame.named, Some(Named::Extra(_)));
    let may_be_about_images = !is_avoidable && search.has_images() && !says(TAKES_IMAGES);
    if !is_unexplained {
        // These are as likely to be about something else, unless a field is named as code is.
        let is_plain = |path: &String| statements.iter().any(|statement| names_plainly(statement, leaf(path)));
        if blame.mends.fields.iter().any(is_plain) {
            (fault.kind, fault.blame) = (FaultKind::Rejected(Rejection::Invalid), Some(Box::new(blame)));
        }
    } else if names_cap && !is_unknown_field && says(OUT_OF_RANGE) {
        fault.kind = FaultKind::OutputCapTooHigh { limit: None };
    } else if may_be_about_images && says(&["image"]) && !says(TEXT_ONLY) {
        fault.kind = FaultKind::BadImage;
    } else {
        blame.mends.images = may_be_about_images && says(TEXT_ONLY);
        fault.blame = Some(Box::new(blame));
    }
    fault
}

/// Whether `name` cannot be a word of the statement's prose.
fn names_plainly(statement: &Statement, name: &str) -> bool {
    statement.mention(name).is_some_and(|mention| mention.is_marked || name.contains(['_', '-']))
}

struct Search<'a> {
    /// Before any mends. A provider may go on naming what they took out.
    rendered: Body,
    sent: Body,
    /// Of both.
    paths: BTreeSet<String>,
    extra: &'a Map<String, Value>,
    /// The refusal says that something is not known or not supported.
    is_unknown_field: bool,
}

impl Search<'_> {
    fn blame(&self, statements: &[Statement]) -> Blame {
        let (mut blame, sent_paths, sent_tools) = (Blame::default(), self.sent.paths(), self.sent.tools());
        for statement in statements {
            let named = self.avoidable(statement);
            match &named {
                Some(Named::Field(path)) => {
                    blame.mends.fields.extend(self.kin(path).filter(|path| sent_paths.contains(*path)).cloned());
                }
                Some(Named::Tool(name)) if sent_tools.contains(&name.as_str()) => {
                    blame.mends.tools.insert(name.clone());
                }
                _ => {}
            }
            blame.named = blame.named.or(named);
        }
        blame.named = blame.named.or_else(|| statements.iter().find_map(|statement| self.essential(statement)));
        let suspects = self.rendered.paths().into_iter().filter(|path| self.is_optional(path));
        blame.suspects.fields = suspects.filter(|path| !NEVER_GUESSED.contains(&path.as_str())).collect();
        let tools = self.rendered.tools().into_iter().filter(|name| *name != PLACEHOLDER_TOOL);
        blame.suspects.tools = tools.map(str::to_owned).collect();
        blame.suspects.strict_roles = self.rendered.has_user_after_result();
        blame.names_first_tool = sent_tools.first().is_some_and(|first| blame.mends.tools.contains(*first));
        blame
    }

    fn has_images(&self) -> bool {
        self.sent.paths().iter().any(|path| ["image_url", "source"].contains(&leaf(path)))
    }

    fn is_optional(&self, path: &str) -> bool {
        self.sent.is_optional(path) && !self.extra.contains_key(path.split('.').next().unwrap_or(path))
    }

    /// `path`, and unless it is at the top, the optional fields of the same name elsewhere below it.
    fn kin<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a String> {
        let is_kin = move |other: &str| leaf(other) == leaf(path) && other.contains('.') == path.contains('.');
        self.paths.iter().filter(move |other| is_kin(other) && self.is_optional(other))
    }

    /// The tool, optional field or extra field that a statement is about.
    fn avoidable(&self, statement: &Statement) -> Option<Named> {
        let (tool, field) = (self.tool(statement), self.optional_field(statement));
        // A schema's properties may have any name, that of a field too.
        let is_of_all_tools = |named: &Named| matches!(named, Named::Field(path) if path.starts_with("tools."));
        match tool {
            Some(tool) if statement.says(ABOUT_A_SCHEMA) => Some(tool),
            Some(tool) => field.filter(is_of_all_tools).or(Some(tool)),
            None => field,
        }
    }

    fn tool(&self, statement: &Statement) -> Option<Named> {
        // Gemini puts all functions in its first tool.
        let index = statement.index_in("function_declarations").or_else(|| statement.index_in("tools"));
        let is_about_history = ["messages", "input", "contents"].iter().any(|list| statement.index_in(list).is_some());
        let by_name = || {
            let is_named = |name: &&str| {
                let leads = ["tool", "function"].map(|kind| format!("{kind} {}", name.to_ascii_lowercase()));
                names_plainly(statement, name) || leads.iter().any(|lead| statement.mention(lead).is_some())
            };
            let named = self.rendered.tools().into_iter().filter(is_named);
            named.min_by_key(|name| statement.mention(name).map(|mention| mention.at))
        };
        let name = match index {
            Some(index) => self.sent.tools().get(index).copied(),
            None if statement.says(ABOUT_A_TOOL) && !is_about_history => by_name(),
            None => None,
        };
        name.map(|name| Named::Tool(name.to_owned()))
    }

    /// The first that is named, since a statement may go on to list what would be right.
    fn optional_field(&self, statement: &Statement) -> Option<Named> {
        let mention = |path: &str| {
            // At the top, as in "does not support thinking". Further down, names are too common to be taken from prose.
            let may_be_prose = !path.contains('.') && (self.is_unknown_field || self.extra.contains_key(path));
            statement.mention(leaf(path)).filter(|_| may_be_prose || names_plainly(statement, leaf(path)))
        };
        let named = self.paths.iter().filter_map(|path| {
            // `include_usage` stands for the `stream_options` around it.
            let parent = path.rsplit_once('.').map(|(parent, _)| parent).filter(|_| leaf(path).contains('_'));
            let is_avoidable = |path: &&str| self.is_optional(path) || self.extra.contains_key(*path);
            Some((mention(path)?.at, [path.as_str()].into_iter().chain(parent).find(is_avoidable)?))
        });
        let named: Vec<_> = named.collect();
        // `thinking.display` names `thinking` too, but less will do.
        let has_named_child = |path: &str| {
            named.iter().any(|(_, other)| other.strip_prefix(path).is_some_and(|rest| rest.starts_with('.')))
        };
        // `reasoning` is a field of the request and also one of a message.
        let is_misplaced = |path: &str| path.split_once('.').map(|(top, _)| statement.mention(top).is_none());
        let rank = |&&(at, path): &&(usize, &str)| (at, is_misplaced(path).map_or(1, |wrong| 2 * u8::from(wrong)));
        let &(_, path) = named.iter().filter(|(_, path)| !has_named_child(path)).min_by_key(rank)?;
        Some(if self.extra.contains_key(path) { Named::Extra(path.to_owned()) } else { Named::Field(path.to_owned()) })
    }

    /// The most exact field that is named, of those that no request can do without.
    fn essential(&self, statement: &Statement) -> Option<Named> {
        let is_spelt_out = |path: &str| path.split('.').all(|part| names_plainly(statement, part));
        let is_distinct = |path: &str| leaf(path).contains('_') && names_plainly(statement, leaf(path));
        let named = self.paths.iter().filter(|path| is_spelt_out(path) || is_distinct(path));
        named.max_by_key(|path| path.len()).map(|path| Named::Field(path.clone()))
    }
}
