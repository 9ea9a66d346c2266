//! `assess manifest check`, and signatures.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::pkcs8::EncodePublicKey;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};

use crate::support::{Dir, Ran, project, run};

/// The sample manifest with these keys replaced. A null removes one.
pub fn manifest(changes: &Value) -> String {
    let sample = std::fs::read(project("fixtures/tasks/refresh-prices.json")).unwrap();
    let mut manifest: serde_json::Map<_, _> = serde_json::from_slice(&sample).unwrap();
    manifest.extend(changes.as_object().unwrap().clone());
    manifest.retain(|_, value| !value.is_null());
    serde_json::to_string_pretty(&manifest).unwrap()
}

/// Manifests that the pre-flight refuses in [`catalog`], each with what its message must say.
pub fn refused() -> Vec<(Value, &'static str)> {
    let (inputs, outputs) =
        (|path| json!({"allowed_inputs": [path]}), |path| json!({"designated_outputs": [path]}));
    vec![
        (json!({"max_execution_seconds": null}), "max_execution_seconds is missing"),
        (json!({"denied_paths": null}), "denied_paths is missing"),
        (json!({"max_cpu_seconds": 0}), "max_cpu_seconds is 0"),
        (json!({"max_memory_mb": -1}), "max_memory_mb: -1 is not a whole number"),
        (json!({"max_memory": 1}), "did you mean `max_memory_mb`"),
        (json!({"authority_level": "root"}), "authority_level: unknown word \"root\""),
        (json!({"denied_paths": ["/etc/*"]}), "denied_paths[0]: \"/etc/*\" is an absolute path"),
        (json!({"authority_level": "read-only"}), "\"catalog/prices.json\" is an output of a read-only task"),
        (json!({"authority_level": "administrative"}), "needs a signature"),
        (json!({"allowed_outside": ["~/.npm/", ""]}), "allowed_outside[1]: \"\" would open too much"),
        (json!({"allowed_outside": ["/"]}), "allowed_outside[0]: \"/\" would open too much"),
        (inputs("../secrets"), "allowed_inputs[0]: the pattern \"../secrets\" has a `..`"),
        (inputs("keys/*.pem"), "\"keys/*.pem\" is covered by the denial \"*.pem\""),
        (inputs("links/out/*.csv"), "\"links/out/*.csv\" leaves the repository through a symlink"),
        (inputs("links/o*/a.csv"), "through a symlink, at \"links/out\""),
        (inputs("links/**/*.txt"), "through a symlink, at \"links/dangling.txt\""),
        (inputs("links/denied"), "to deploy/site, which is covered by the denial"),
        (outputs("/etc/passwd"), "designated_outputs[0]: \"/etc/passwd\" is an absolute path"),
        (outputs("./deploy/prod/x"), "is covered by the denial \"deploy/*\""),
        (outputs("deploy"), "is covered by the denial \"deploy/*\""),
        (outputs("links/out/new/file"), "leaves the repository through a symlink"),
        (outputs("links/dangling.txt"), "leaves the repository through a symlink"),
        (outputs("links/loop"), "a loop of symlinks"),
        (outputs(".github/workflows/ci.yml"), "only a signed \"administrative\" task"),
        (outputs(".GitHub/Workflows/ci.yml"), "only a signed \"administrative\" task"),
        (outputs(".git/hooks/*"), "is git metadata"),
    ]
}

pub fn catalog() -> Dir {
    let dir = Dir::repo(&[("catalog/a.csv", "abc"), ("catalog/prices.json", "old"), ("deploy/site", "")]);
    dir.sh("mkdir links; cd links; ln -s ../.. out; ln -s ../../nothing dangling.txt; ln -s loop loop
            ln -s ../deploy/site denied; ln -s ../catalog inside; git add .; git commit -qm links
            echo '/task.json*' >> ../.git/info/exclude")
        .ok();
    dir
}

/// Signs `task.json`, and returns the public key.
pub fn sign(dir: &Dir, seed: u8) -> String {
    let key = SigningKey::from_bytes(&[seed; 32]);
    dir.write("task.json.sig", STANDARD.encode(key.sign(dir.read("task.json").as_bytes()).to_bytes()));
    key.verifying_key().to_public_key_pem(Default::default()).unwrap()
}

fn check(dir: &Dir, keys: &str) -> Ran {
    let mut command = dir.assess_command("manifest check task.json");
    command.env("ASSESS_TRUSTED_KEYS", keys);
    run(command, "")
}

#[test]
fn each_refusal_names_the_entry_at_fault() {
    let dir = catalog();
    for (changes, message) in refused() {
        dir.write("task.json", manifest(&changes));
        check(&dir, "").exits(1).says("task.json").says(message);
    }
    dir.write("task.json", "{\n\"task_id\": }");
    check(&dir, "").exits(1).says("task.json:2: not valid JSON");
    dir.write("task.json", "{\n\"task_id\": \"a\"\n}");
    check(&dir, "").exits(1).says("task.json:3: authority_level is missing; a manifest needs");
    dir.assess("manifest check absent.json").exits(2).says("cannot read absent.json");
}

#[test]
fn a_sound_manifest_passes_however_it_was_saved() {
    let dir = catalog();
    let text = manifest(&json!({"$schema": "manifest.schema.json", "max_cpu_seconds": null}));
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let shouted = text.replace("task_id", "Task_ID").replace("sandboxed", "Sandboxed");
    let windows = format!("\u{feff}\r\n{}\r\n", text.replace('\n', "\r\n"));
    for saved in [text.into_bytes(), windows.into_bytes(), shouted.into_bytes(), utf16] {
        dir.write("task.json", saved);
        let expected = "ok: refresh-prices is not signed, reads 1 file and may write catalog/prices.json\n";
        assert_eq!(check(&dir, "").ok().stdout, expected);
    }
    dir.sh("cd .. && assess manifest check \"$OLDPWD/task.json\" --repo \"$OLDPWD/catalog\"").ok();
}

#[test]
fn inputs_are_the_files_that_match_and_are_not_denied() {
    let dir = catalog();
    dir.sh("mkdir catalog/old; touch catalog/old/b.csv catalog/key.pem; mkfifo catalog/pipe.csv").ok();
    for (input, files) in [
        ("catalog/*.csv", "1 file"),
        ("**/*.csv", "2 files"),
        ("catalog", "3 files"),
        ("catalog/*/b.csv", "1 file"),
        ("links/in*/a.csv", "1 file"),
        ("catalog/a.csv", "1 file"),
    ] {
        dir.write("task.json", manifest(&json!({"allowed_inputs": [input]})));
        assert!(check(&dir, "").ok().stdout.contains(files), "{input}");
    }
    dir.write("task.json", manifest(&json!({"allowed_inputs": ["typo/*"]})));
    check(&dir, "").ok().says("allowed_inputs[0]: \"typo/*\" matches no file");
}

#[test]
fn a_signature_needs_the_same_bytes_and_a_trusted_key() {
    let dir = catalog();
    let text = manifest(
        &json!({"authority_level": "administrative", "designated_outputs": [".github/workflows/*"]}),
    );
    dir.write("task.json", &text);
    let (stranger, signer) = (sign(&dir, 1), sign(&dir, 2));
    assert!(check(&dir, &format!("{stranger}# ours\n{signer}")).ok().stdout.contains("is signed"));
    check(&dir, &signer.replace('\n', " ")).ok();
    check(&dir, &stranger).exits(1).says("task.json.sig: the signature does not verify");
    check(&dir, "").exits(1).says("no key is trusted");
    check(&dir, &signer.replace("PUBLIC", "PRIVATE")).exits(1).says("key 1 of ASSESS_TRUSTED_KEYS");
    dir.write("task.json", format!("{text}\n"));
    check(&dir, &signer).exits(1).says("does not verify");

    dir.write("task.json", manifest(&json!({})));
    check(&dir, &signer).exits(1).says("does not verify");
    dir.write("task.json.sig", "not base64");
    check(&dir, &signer).exits(1).says("not an Ed25519 signature");
}

#[test]
fn a_signature_made_by_openssl_verifies() {
    let dir = catalog();
    if !crate::support::is_installed("openssl") {
        return;
    }
    dir.write("task.json", manifest(&json!({"authority_level": "administrative"})));
    dir.sh("openssl genpkey -algorithm ed25519 -out signer.key
            openssl pkeyutl -sign -rawin -inkey signer.key -in task.json | openssl base64 > task.json.sig
            ASSESS_TRUSTED_KEYS=$(openssl pkey -in signer.key -pubout) assess manifest check task.json")
        .ok();
    assert!(dir.read("task.json.sig").lines().count() > 1, "the base64 is wrapped");
}

#[test]
fn a_comment_or_a_trailing_comma_is_explained_in_a_manifests_terms() {
    let dir = catalog();
    for text in ["// prices\n{}", "{\"task_id\": \"a\",}", "[]"] {
        dir.write("task.json", text);
        check(&dir, "").exits(1).says("a manifest is one JSON object, with no comments or trailing commas");
    }
}
