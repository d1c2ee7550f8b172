//! No output overwrites an input, or another output.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};

/// A file, whichever of its names is used.
#[derive(PartialEq)]
enum Identity {
    Inode(u64, u64),
    /// Where it will be once it is written.
    Future(PathBuf),
}

/// `None` for what takes any number of writes, such as /dev/null.
fn identity(path: &Path) -> Option<Identity> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MAX_LINKS {
        // A report's folders are made as it is written, so `new/../file` is `file`.
        let place = path.components().fold(PathBuf::new(), |mut place, part| {
            if part == Component::ParentDir {
                _ = place.pop()
            } else {
                place.push(part)
            }
            place.canonicalize().unwrap_or(place)
        });
        match (path.metadata().or_else(|_| place.metadata()), place.read_link()) {
            (Ok(file), _) => {
                return file.is_file().then(|| Identity::Inode(file.dev(), file.ino()));
            }
            (Err(_), Ok(target)) => path = place.with_file_name(target),
            (Err(_), Err(_)) => return Some(Identity::Future(place)),
        }
    }
    None
}

/// Fails if any of `outputs` is one of `inputs`, or an earlier output.
pub fn refuse_overwriting<'p>(
    inputs: impl Iterator<Item = &'p PathBuf>,
    outputs: impl Iterator<Item = &'p PathBuf>,
) -> Result<()> {
    let (inputs, mut earlier) = (Vec::from_iter(inputs), Vec::new());
    for (output, own) in outputs.filter_map(|output| Some((output.display(), identity(output)?))) {
        if let Some(input) = inputs.iter().find(|input| identity(input).as_ref() == Some(&own)) {
            bail!(
                "writing {output} would overwrite the input {}; name another file",
                input.display()
            );
        }
        if earlier.contains(&own) {
            bail!("two outputs would overwrite each other in {output}; name another file for one");
        }
        earlier.push(own);
    }
    Ok(())
}
