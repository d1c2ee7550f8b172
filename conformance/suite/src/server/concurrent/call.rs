//! One command of a race.

use lockstep_model::commands::{Command, FALSE, NULL, md5_hex};
use lockstep_model::stock;
use lockstep_php::Scalar;

use super::padding::expand;
use crate::namespace::Namespace;

/// A command on one of a recording's keys. Large values stand in a short form.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// Which key.
    pub key: usize,
    /// What to do with it.
    pub command: Command,
    /// The value whose digest a `cas` holds.
    pub old: Option<Vec<u8>>,
}

pub(super) fn key_bytes(namespace: &Namespace, key: usize) -> Vec<u8> {
    namespace.key(format!("k{key}").as_bytes())
}

impl Call {
    /// The value that it offers.
    pub(super) fn value(&self) -> Option<&[u8]> {
        match &self.command {
            Command::Set { value } | Command::Add { value } | Command::Cas { value, .. } => {
                Some(value)
            }
            Command::Get | Command::Increment { .. } | Command::Delete => None,
        }
    }

    /// What the key held right after this call, if its reply tells.
    pub(super) fn leaves<'c>(&'c self, reply: &'c [u8]) -> Option<&'c [u8]> {
        match self.command {
            Command::Get => Some(reply),
            _ if reply == FALSE => None,
            Command::Increment { .. } => Some(reply),
            _ => Some(self.value().unwrap_or(NULL)),
        }
    }

    pub(super) fn payload(&self, namespace: &Namespace) -> Vec<u8> {
        let key = stock::string(key_bytes(namespace, self.key));
        let value = expand(self.value().unwrap_or(NULL));
        match &self.command {
            Command::Get => stock::get(&key),
            Command::Set { .. } => stock::set(&key, &value),
            Command::Add { .. } => stock::add(&key, &value),
            Command::Increment { step } => {
                stock::increment(&key, &step.map_or(Scalar::Null, Scalar::from).serialize())
            }
            Command::Cas { .. } => {
                let md5 = md5_hex(&expand(self.old.as_deref().unwrap_or(NULL)));
                stock::cas(&key, md5.as_bytes(), &value)
            }
            Command::Delete => stock::delete(&key),
        }
    }
}
