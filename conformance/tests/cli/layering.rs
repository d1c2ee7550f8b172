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

/// Such a file is there in a checkout, and missing from what `cargo package` builds.
#[test]
fn no_embedded_file_lies_outside_the_package() {
    let (mut paths, mut embedded) = (vec![Path::new("src").to_owned()], 0);
    while let Some(path) = paths.pop() {
        if let Ok(entries) = path.read_dir() {
            paths.extend(entries.map(|entry| entry.unwrap().path()));
            continue;
        }
        for call in std::fs::read_to_string(&path).unwrap().split("include_str!(\"").skip(1) {
            let steps_up = call.split('/').take_while(|step| *step == "..").count();
            assert!(steps_up < path.components().count(), "{}", path.display());
            embedded += 1;
        }
    }
    assert!(embedded > 0);
}
