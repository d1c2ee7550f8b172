use std::path::Path;

/// A model that shares code with what it judges agrees with its bugs.
#[test]
fn implementations_and_the_oracle_do_not_import_each_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let imports = |package: &Path| -> Vec<String> {
        let manifest = std::fs::read_to_string(package.join("Cargo.toml")).unwrap();
        let for_tests_only = |section: &&str| section.starts_with("dev-dependencies]");
        let lines =
            manifest.split("\n[").filter(|section| !for_tests_only(section)).flat_map(str::lines);
        lines
            .filter(|line| line.starts_with("lockstep"))
            .map(|line| line.split(['.', ' ']).next().unwrap().to_owned())
            .collect()
    };
    let implementations: Vec<_> =
        root.join("impl").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(implementations.len() >= 3);
    for package in implementations {
        assert!(
            !imports(&package).iter().any(|name| name == "lockstep-model" || name == "lockstep"),
            "{}",
            package.display()
        );
    }
    assert_eq!(imports(&root.join("model/storage")), ["lockstep-php"]);
}
