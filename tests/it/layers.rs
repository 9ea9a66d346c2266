//! The imports run one way, as DESIGN.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::support::project;

/// Each may import only those before it.
const PURE: &[&str] = &["de", "model", "policy", "assessment", "compare", "readiness", "why"];
/// Small tools that any module which is not pure may use.
const TOOLS: &[&str] = &["clock", "diagnostics", "disk", "panic_guard", "proc_stat"];
/// Each with what it may import besides pure modules and tools.
const OTHERS: &[(&str, &[&str])] = &[
    ("input", &[]),
    ("store", &[]),
    ("process", &[]),
    ("task", &[]),
    ("git", &["process"]),
    ("github", &["input", "process"]),
    ("worktree", &["git"]),
    ("shadow", &["store"]),
    ("ops", &["input", "github", "store", "process", "task", "git", "worktree"]),
    ("cli", &["input", "github", "store", "process", "task", "git", "worktree", "ops"]),
    ("fuzz", &["input", "github", "store", "task", "git", "worktree", "ops"]),
];
/// Paths that only these modules may name.
const RESERVED: &[(&str, &[&str])] = &[
    ("rusqlite", &["store"]),
    ("git2", &["git"]),
    ("std::process::exit", &["cli"]),
    ("std::io::stdout", &["cli"]),
    ("std::io::stderr", &["cli", "diagnostics", "shadow"]),
];
const IMPURE: &[&str] = &[
    "std::fs",
    "std::env",
    "std::process",
    "std::io",
    "std::thread",
    "std::net",
    "SystemTime::now",
    "Instant::now",
];

type Name = Vec<String>;

#[derive(Default)]
struct Module {
    paths: Vec<Name>,
    /// From `pub use`.
    exports: Vec<Name>,
}

/// Every path in the tokens, with groups such as `std::{fs, io}` written out. Macros' bodies count too.
fn scan(tokens: TokenStream, prefix: &[String], exported: bool, module: &mut Module) {
    let (mut path, mut colons) = (Name::new(), 0);
    let (mut public, mut exporting) = (false, exported);
    let end = |path: &mut Name, exporting: bool, module: &mut Module| {
        let name = [prefix, &std::mem::take(path)].concat();
        if name.len() > 1 && name.len() > prefix.len() {
            (if exporting { &mut module.exports } else { &mut module.paths }).push(name);
        }
    };
    for token in tokens {
        let continues = std::mem::take(&mut colons) == 2;
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons = if mark.spacing() == proc_macro2::Spacing::Joint { 1 } else { 2 };
            }
            TokenTree::Ident(word) if continues && !path.is_empty() => path.push(word.to_string()),
            TokenTree::Group(group) if continues && group.delimiter() == Delimiter::Brace => {
                scan(group.stream(), &[prefix, &std::mem::take(&mut path)].concat(), exporting, module);
            }
            other => {
                end(&mut path, exporting, module);
                match other {
                    TokenTree::Ident(word) => {
                        exporting |= public && word == "use";
                        public = word == "pub";
                        path.push(word.to_string());
                    }
                    TokenTree::Group(group) => scan(group.stream(), &[], false, module),
                    _ => exporting = exported,
                }
            }
        }
    }
    end(&mut path, exporting, module);
}

fn module_of(code: &str) -> Module {
    // A lone colon, as after a field's name, must not join two paths.
    let code = code.split("#[cfg(test)]\nmod tests").next().unwrap().replace(": ", "; ");
    let mut module = Module::default();
    scan(code.parse().unwrap(), &[], false, &mut module);
    module
}

/// By their paths from the crate's root.
struct Modules(BTreeMap<Name, Module>);

impl Modules {
    fn read(&mut self, folder: &Path, name: &[String]) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let own = if stem == "mod" || stem == "lib" { name.to_vec() } else { [name, &[stem]].concat() };
            if path.is_dir() {
                self.read(&path, &own);
            } else if path.extension().unwrap() == "rs" && own != ["main"] {
                self.0.insert(own, module_of(&std::fs::read_to_string(&path).unwrap()));
            }
        }
    }

    fn of_crate() -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.read(&project("src"), &[]);
        modules
    }

    /// The file that defines what `path` names in `from`, through any re-exports. `None` outside the crate.
    fn resolve(&self, from: &Name, path: &[String]) -> Option<Name> {
        let mut at = from.clone();
        for (index, step) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(step)].concat();
            match step.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ if index == 0 => return None,
                _ => {
                    let export = self.0[&at].exports.iter().find(|export| export.last() == Some(step));
                    return export.map_or(Some(at.clone()), |export| self.resolve(&at, export));
                }
            }
        }
        Some(at)
    }

    fn faults(&self) -> BTreeSet<String> {
        let mut faults = BTreeSet::new();
        for (name, module) in self.0.iter().filter(|(name, _)| !name.is_empty()) {
            let layer = name[0].as_str();
            let allowed = match PURE.iter().position(|pure| *pure == layer) {
                Some(place) => PURE[..place].to_vec(),
                None if TOOLS.contains(&layer) => [PURE, TOOLS].concat(),
                None => [PURE, TOOLS, OTHERS.iter().find(|other| other.0 == layer).unwrap().1].concat(),
            };
            for path in module.paths.iter().chain(&module.exports) {
                let text = path.join("::");
                let names = |wanted: &str| format!("::{text}::").contains(&format!("::{wanted}::"));
                let other_layer = self.resolve(name, path).and_then(|target| target.first().cloned());
                if other_layer.is_some_and(|other| other != layer && !allowed.contains(&&*other))
                    || RESERVED.iter().any(|(wanted, owners)| names(wanted) && !owners.contains(&layer))
                    || (PURE.contains(&layer) && IMPURE.iter().any(|wanted| names(wanted)))
                {
                    faults.insert(format!("{} uses {text}", name.join("::")));
                }
            }
        }
        faults
    }

    /// The files of a layer that are on a circle of imports, or that import one.
    fn circles(&self, layer: &str) -> Vec<String> {
        let mut left: BTreeSet<_> =
            self.0.keys().filter(|name| name.first().is_some_and(|it| it == layer)).collect();
        let imports_one_of = |name: &Name, files: &BTreeSet<&Name>| {
            let mut targets = self.0[name].paths.iter().filter_map(|path| self.resolve(name, path));
            targets.any(|target| target != *name && files.contains(&target))
        };
        while let Some(leaf) = left.iter().copied().find(|name| !imports_one_of(name, &left)) {
            left.remove(leaf);
        }
        left.iter().map(|name| name.join("::")).collect()
    }
}

#[test]
fn each_module_uses_only_those_below_it_and_sql_git_and_printing_stay_in_theirs() {
    assert_eq!(Modules::of_crate().faults(), BTreeSet::new());
}

#[test]
fn git_and_worktree_have_no_circle_of_imports() {
    let modules = Modules::of_crate();
    assert_eq!([modules.circles("git"), modules.circles("worktree")].concat(), [""; 0]);
}

#[test]
fn grouped_imports_re_exports_and_circles_are_seen() {
    let files = [
        ("", "pub use shadow::{Shadow, ShadowBuilder};"),
        ("shadow", "use std::{fs, io};"),
        ("model", "use std::{fmt, fs::{self, File}}; struct A { field: crate::Shadow }"),
        ("git", "pub(crate) use self::a::A; pub use crate::shadow::Shadow;"),
        ("git::a", "use super::b::B;"),
        ("git::b", "use super::A;"),
    ];
    let name = |text: &str| text.split("::").filter(|step| !step.is_empty()).map(str::to_owned).collect();
    let modules = Modules(files.map(|(path, code)| (name(path), module_of(code))).into());
    let expected = [
        "git uses crate::shadow::Shadow",
        "model uses crate::Shadow",
        "model uses std::fs::File",
        "model uses std::fs::self",
    ];
    assert_eq!(Vec::from_iter(modules.faults()), expected);
    assert_eq!(modules.circles("git"), ["git::a", "git::b"]);
}
