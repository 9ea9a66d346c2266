//! From the text of `assess.toml` to a validated [`Policy`].

pub(crate) mod answer;
pub(crate) mod codeowners;
pub(crate) mod file;
mod fingerprint;
pub(crate) mod gate;
pub(crate) mod rule;
mod scopes;
pub(crate) mod stock;
pub(crate) mod surface;

use std::sync::Arc;

use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::codeowners::CodeOwners;
use self::file::PolicyFile;
use self::gate::GateIndex;
use self::surface::Surface;
use crate::de::names::same_key;
use crate::de::read::{Required, refuse_wildcard};
use crate::model::text::{Token, quoted, same_name};

/// The policy's file name. A pull that changes a file of this name always needs the user.
pub(crate) const FILE_NAME: &str = "assess.toml";

/// The rules that bindings are assessed by. The default is what an empty `assess.toml` gives.
///
/// ```
/// let error = "[gate]\nmin_aprovals = 2".parse::<assess::Policy>().unwrap_err();
/// assert_eq!(error.line, 2);
/// assert!(error.message.ends_with("did you mean `min_approvals`?"));
/// ```
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) file: PolicyFile,
    pub(crate) surfaces: Vec<Surface>,
    pub(crate) gate_index: Arc<GateIndex>,
}

/// Why a policy was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
#[non_exhaustive]
pub struct PolicyError {
    /// The line at fault, from 1.
    pub line: usize,
    /// The key, what is wrong with it, and how to correct it.
    pub message: String,
}

/// A setting that has the right type but an unusable value.
struct Invalid {
    keys: Vec<String>,
    why: String,
}

impl Invalid {
    fn at(keys: &[&str], why: String) -> Self {
        Self { keys: keys.iter().map(|&key| key.to_owned()).collect(), why }
    }

    /// The offset in the document of the innermost of its keys that is written there.
    fn offset(&self, document: &Spanned<DeValue<'_>>) -> usize {
        let mut value = document;
        for key in &self.keys {
            if let Some(items) = value.get_ref().as_array() {
                let place = key.trim_matches(['[', ']']).parse::<usize>();
                value = place.ok().and_then(|place| items.get(place)).unwrap_or(value);
                continue;
            }
            let Some(table) = value.get_ref().as_table() else { break };
            let find =
                |same: fn(&str, &str) -> bool| table.iter().find(|(name, _)| same(name.get_ref(), key));
            value = find(same_name).or_else(|| find(same_key)).map_or(value, |(_, inner)| inner);
        }
        value.span().start
    }
}

impl Policy {
    /// The CODEOWNERS file that `[gate] codeowners` names, from the policy's folder.
    pub fn codeowners_path(&self) -> Option<&str> {
        self.file.gate.codeowners.as_ref().map(|file| file.path.as_str())
    }

    /// Gives the policy the text of its [CODEOWNERS file](Self::codeowners_path), without which no pull is met.
    /// Returns the bad lines, which are skipped.
    ///
    /// ```
    /// let mut policy: assess::Policy = "gate.codeowners = 'CODEOWNERS'".parse()?;
    /// let skipped = policy.set_codeowners("/db/ @acme/data\n!db/seeds @acme/web");
    /// assert_eq!(skipped[0].line, 2);
    /// # Ok::<(), assess::PolicyError>(())
    /// ```
    pub fn set_codeowners(&mut self, text: &str) -> Vec<PolicyError> {
        let (content, skipped) = CodeOwners::new(text);
        self.share_codeowners(Some(Arc::new(content)));
        skipped
    }

    /// The content of its CODEOWNERS file, for [`Self::share_codeowners`].
    pub(crate) fn codeowners(&self) -> Option<Arc<CodeOwners>> {
        self.file.gate.codeowners.as_ref()?.content.clone()
    }

    /// Takes content that is already read, as an edited copy of a policy must.
    pub(crate) fn share_codeowners(&mut self, content: Option<Arc<CodeOwners>>) {
        let Some(file) = &mut self.file.gate.codeowners else { return };
        file.content = content;
        for surface in &mut self.surfaces {
            surface.fingerprint = fingerprint::of_surface(&self.file, surface);
        }
    }

    pub(crate) fn surface(&self, name: &str) -> Option<&Surface> {
        self.place_of(name).map(|place| &self.surfaces[place])
    }

    pub(crate) fn is_retired(&self, name: &str) -> bool {
        self.surface(name).is_some_and(|surface| surface.rules.retired)
    }

    pub(crate) fn place_of(&self, name: &str) -> Option<usize> {
        self.surfaces.iter().position(|surface| same_name(&surface.name, name))
    }

    /// The surface that `record` and `Shadow` write under this name, configured or not.
    pub(crate) fn recorded_surface(&self, name: &str) -> Surface {
        self.surface(name).cloned().unwrap_or_else(|| {
            let mut plain = Surface::plain(name, None);
            plain.fingerprint = fingerprint::of_surface(&self.file, &plain);
            plain
        })
    }

    fn validate(mut file: PolicyFile) -> Result<Self, Invalid> {
        if file.readiness.max_undecided() > 1.0 {
            let why = "is a share; write 0.05 for 5%".to_owned();
            return Err(Invalid::at(&["readiness", "max_undecided"], why));
        }
        for (key, zero) in
            [("max_age", file.retention.max_age().is_zero()), ("max_rows", file.retention.max_rows() == 0)]
        {
            if zero {
                return Err(Invalid::at(
                    &["retention", key],
                    "is zero, which would keep nothing; raise it".to_owned(),
                ));
            }
        }
        let boundary = &file.boundary;
        distinct(&["surfaces"], &file.surfaces.names())?;
        distinct(&["liveness", "stuck_after"], &file.liveness.stuck_after.names())?;
        distinct(&["boundary", "roles"], &boundary.roles.names())?;
        distinct(&["boundary", "groups"], &boundary.groups.names())?;
        distinct(&["boundary", "layers"], &boundary.layers.names())?;
        scopes::check_groups(boundary)?;
        gate::check_logins(&file.gate, &file.teams)?;
        rule::check(&file.gate.rules)?;
        let words = &file.worker.words;
        for (key, list) in words.lists() {
            if let Some(word) = list.iter().find(|word| words.meaning(&word.0) != Some(key)) {
                let why = format!("{} already means another state; keep one", quoted(word.0.shown()));
                return Err(Invalid::at(&["worker", "words", key], why));
            }
        }
        for (phase, _) in &mut file.liveness.stuck_after.0 {
            refuse_wildcard(phase).map_err(|why| Invalid::at(&["liveness", "stuck_after", phase], why))?;
            *phase = Token::new(phase).as_str().into();
        }
        Ok(Self { surfaces: surface::all(&file)?, gate_index: Arc::new(GateIndex::new(&file.gate)), file })
    }
}

fn distinct(keys: &[&str], names: &[&str]) -> Result<(), Invalid> {
    let mut seen = std::collections::HashSet::new();
    match names.iter().find(|name| name.trim().is_empty() || !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Invalid::at(
            keys,
            format!("{} is blank or there twice, letter case aside; rename it", quoted(name)),
        )),
        None => Ok(()),
    }
}

impl Default for Policy {
    fn default() -> Self {
        let file = PolicyFile::default();
        Self { surfaces: surface::all(&file).unwrap_or_default(), gate_index: Arc::default(), file }
    }
}

impl std::str::FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let at = |offset: usize, message: String| PolicyError {
            line: 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count(),
            message,
        };
        let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let table = DeTable::parse(text).map_err(|error| at(start(&error), error.message().to_owned()))?;
        let Required(file) =
            serde_path_to_error::deserialize(table.clone().into_deserializer()).map_err(|error| {
                let path = error.path().to_string();
                let error = error.inner();
                let dotted = path.starts_with("surfaces.")
                    && ["stuck", "decision", "ready", "gate"]
                        .iter()
                        .any(|end| path.ends_with(&format!(".{end}")));
                let hint =
                    if dotted { " (quote a name that has a dot: [surfaces.\"liveness.stuck\"])" } else { "" };
                at(start(error), format!("{path}: {}{hint}", error.message()))
            })?;
        Self::validate(file).map_err(|invalid| {
            let document = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
            at(
                invalid.offset(&document),
                format!("{}: {}", invalid.keys.join(".").replace(".[", "["), invalid.why),
            )
        })
    }
}
