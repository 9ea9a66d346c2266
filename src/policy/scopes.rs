//! Roles, groups and layers: the scopes that the policy names.

use std::borrow::Cow;

use super::file::{BoundaryRules, Role};
use super::{Invalid, Policy};
use crate::de::read::Entries;
use crate::model::facts::Facts;
use crate::model::scope::Scope;
use crate::model::text::{not_among, quoted};

impl Policy {
    /// The scope with its role, group or layer written out. Its own grants and denials are added to those.
    /// `[boundary] build_outputs` is not: see [`Self::frozen`].
    pub(crate) fn resolve<'a>(&self, scope: &'a Scope) -> Result<Cow<'a, Scope>, String> {
        let rules = &self.file.boundary;
        if scope.names() == 0 {
            return Ok(Cow::Borrowed(scope));
        }
        if scope.names() > 1 || scope.writable().is_some() {
            return Err("give only one of `writes`, `role`, `group` and `layer`".to_owned());
        }
        let mut resolved = Scope { role: None, group: None, layer: None, ..scope.clone() };
        let mut add = |role: &Role| {
            resolved.writes.clone_from(&role.writes);
            resolved.build_outputs.extend_from_slice(&role.build_outputs);
            resolved.denied.extend_from_slice(&role.denied);
        };
        if let Some(role) = &scope.role {
            add(named("role", &rules.roles, role)?);
        }
        if let Some(group) = &scope.group {
            for role in named("group", &rules.groups, group)? {
                add(named("role", &rules.roles, role)?);
            }
        }
        if let Some(layer) = &scope.layer {
            resolved.writes = Some(named("layer", &rules.layers, layer)?.clone());
        }
        Ok(Cow::Owned(resolved))
    }

    /// The scope with all that the policy adds to it, so that it can be judged without the policy.
    pub(crate) fn frozen(&self, scope: &Scope) -> Result<Scope, String> {
        let mut scope = self.resolve(scope)?.into_owned();
        scope.build_outputs.extend_from_slice(&self.file.boundary.build_outputs);
        Ok(scope)
    }

    /// Puts [`Self::scope_of`] into the facts, since the title that may name it is not stored. An error rejects them.
    pub(crate) fn complete_scope(&self, facts: &mut Facts) -> Result<(), String> {
        if let Some(Cow::Owned(scope)) = self.scope_of(facts) {
            facts.scope = Some(scope);
        }
        if let Some(scope) = &facts.scope {
            self.resolve(scope).map_err(|why| format!("scope: {why}"))?;
        }
        Ok(())
    }

    /// The binding's own scope, else its title's layer if the policy knows it.
    pub(crate) fn scope_of<'a>(&self, facts: &'a Facts) -> Option<Cow<'a, Scope>> {
        facts.scope.as_ref().map(Cow::Borrowed).or_else(|| {
            let layer = &facts.title.as_ref()?.0;
            self.file.boundary.layers.get(layer)?;
            Some(Cow::Owned(Scope { layer: Some(layer.to_lowercase()), ..Scope::default() }))
        })
    }
}

fn named<'a, T>(kind: &str, entries: &'a Entries<T>, name: &str) -> Result<&'a T, String> {
    entries
        .get(name)
        .ok_or_else(|| format!("{} (see [boundary.{kind}s])", not_among(kind, name, &entries.names())))
}

/// Members of a group must be read-only: they share one snapshot, so no one could tell which of them wrote.
pub(super) fn check_groups(rules: &BoundaryRules) -> Result<(), Invalid> {
    for (group, members) in &rules.groups.0 {
        let refuse = |why| Invalid::at(&["boundary", "groups", group], why);
        if members.is_empty() {
            return Err(refuse("has no members; list its roles".to_owned()));
        }
        for member in members {
            if !named("role", &rules.roles, member)
                .map_err(refuse)?
                .writes
                .as_ref()
                .is_some_and(Vec::is_empty)
            {
                return Err(refuse(format!(
                    "the role {} may write; a member needs `writes = []`",
                    quoted(member)
                )));
            }
        }
    }
    Ok(())
}
