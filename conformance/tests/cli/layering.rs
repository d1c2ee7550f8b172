//! Who may import whom. A model that shares code with what it judges agrees with its bugs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use syn::visit::{self, Visit};

use crate::support::{ROOT, expect};

/// Every package that `package` is built from, with default features.
fn dependencies(package: &str, edges: &str) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--prefix", "none", "--edges", edges, "--package", package]);
    let text = expect(tree.output().unwrap(), 0, &[package]);
    text.lines().skip(1).filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn the_judge_and_the_implementations_do_not_import_each_other() {
    let own = |package, edges| {
        Vec::from_iter(
            dependencies(package, edges).into_iter().filter(|it| it.starts_with("lockstep")),
        )
    };
    assert_eq!(
        own("lockstep-suite", "normal,build,dev"),
        ["lockstep-checker", "lockstep-model", "lockstep-php"]
    );
    assert_eq!(own("lockstep-zoo", "normal,dev"), ["lockstep-model", "lockstep-php"]);
    assert_eq!(own("lockstep-model", "normal"), ["lockstep-php"]);
    assert!(!dependencies("lockstep-suite", "normal,build,dev").contains("clap"));
    for package in Path::new(ROOT).join("impl").read_dir().unwrap() {
        let name = format!("lockstep-{}", package.unwrap().file_name().display());
        let imports = dependencies(&name, "normal");
        assert!(
            !imports.contains("lockstep-model") && !imports.contains("lockstep-suite"),
            "{name}"
        );
    }
}

fn files_in(path: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path] };
    entries.flat_map(|entry| files_in(entry.unwrap().path())).collect()
}

fn sources(package: &str) -> (PathBuf, Vec<PathBuf>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(package).join("src");
    let mut files = files_in(folder.clone());
    files.retain(|file| file.extension().is_some_and(|it| it == "rs"));
    (folder, files)
}

const PACKAGES: [&str; 5] = ["", "suite", "traffic", "bench", "cluster"];

/// The paths that a file names, outside its tests.
#[derive(Default)]
struct Paths {
    all: Vec<Vec<String>>,
    prefix: Vec<String>,
}

impl Visit<'_> for Paths {
    fn visit_item_mod(&mut self, _tests: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.all.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        let with = |ident: &syn::Ident| [&self.prefix[..], &[ident.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => {
                self.prefix.push(path.ident.to_string());
                self.visit_use_tree(&path.tree);
                self.prefix.pop();
            }
            syn::UseTree::Name(name) => self.all.push(with(&name.ident)),
            syn::UseTree::Rename(name) => self.all.push(with(&name.ident)),
            syn::UseTree::Glob(_) => self.all.push(self.prefix.clone()),
            syn::UseTree::Group(_) => visit::visit_use_tree(self, tree),
        }
    }
}

type Module = Vec<String>;

/// The modules that are in a circle of imports, or that import one which is.
fn in_circles(texts: &BTreeMap<Module, String>) -> Vec<String> {
    let imports = |(module, text): (&Module, &String)| {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(text).unwrap());
        let resolve = |path: Vec<String>| {
            let mut place = module.clone();
            for segment in path {
                match &*segment {
                    "crate" => place.clear(),
                    "super" => _ = place.pop(),
                    "self" => {}
                    _ if texts
                        .contains_key(&[&place[..], std::slice::from_ref(&segment)].concat()) =>
                    {
                        place.push(segment)
                    }
                    _ => break,
                }
            }
            (place != *module).then_some(place)
        };
        (module.clone(), Vec::from_iter(paths.all.into_iter().filter_map(resolve)))
    };
    let mut left = BTreeMap::from_iter(texts.iter().map(imports));
    while let Some(free) = left.iter().find(|(_, it)| it.iter().all(|it| !left.contains_key(it))) {
        left.remove(&free.0.clone());
    }
    left.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let sample = [("a", "use crate::b::{B, C};"), ("b", "fn f() { super::a::g() }"), ("c", "")];
    let sample = sample.map(|(name, text)| (vec![name.to_owned()], text.to_owned()));
    assert_eq!(in_circles(&sample.into()), ["a", "b"]);
    for package in PACKAGES {
        let (folder, files) = sources(package);
        let module = |file: &PathBuf| {
            let path = file.strip_prefix(&folder).unwrap().with_extension("");
            let names = path.iter().map(|name| name.display().to_string());
            let module = names.filter(|name| name != "mod" && name != "lib").collect();
            (module, std::fs::read_to_string(file).unwrap())
        };
        assert_eq!(in_circles(&files.iter().map(module).collect()), [""; 0], "in {package}");
    }
}

/// Such a file is there in a checkout, and missing from what `cargo package` builds.
#[test]
fn no_embedded_file_lies_outside_its_package() {
    let mut embedded = 0;
    for (folder, files) in PACKAGES.map(sources) {
        for file in files {
            for call in std::fs::read_to_string(&file).unwrap().split("include_str!(\"").skip(1) {
                let steps_up = call.split('/').take_while(|step| *step == "..").count();
                let depth = file.strip_prefix(&folder).unwrap().components().count();
                assert!(steps_up <= depth, "{}", file.display());
                embedded += 1;
            }
        }
    }
    assert!(embedded > 0);
}
