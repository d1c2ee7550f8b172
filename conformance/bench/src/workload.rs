//! The list of workloads.

use crate::values::{self, Values};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Half gets, half sets.
    GetSet,
    /// All six commands.
    Mix,
    /// Connect, three calls, close.
    Sessions,
    /// Gets of the other values, while one more connection gets and sets the last.
    BesideLarge,
    Appends,
    Memory,
}

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub name: &'static str,
    pub description: &'static str,
    pub shape: Shape,
    pub connections: usize,
    pub pipeline: usize,
    pub keys: usize,
    pub values: fn() -> Values,
}

impl Workload {
    /// Whether `--keys` applies.
    pub fn scales(&self) -> bool {
        self.name.starts_with("small") || self.shape == Shape::Memory
    }
}

const SMALL: Workload = Workload {
    name: "small",
    description: "32 connections, 32-byte strings, half gets and half sets",
    shape: Shape::GetSet,
    connections: 32,
    pipeline: 1,
    keys: 10_000,
    values: || values::strings(64, 32),
};

const fn appends(name: &'static str, description: &'static str, connections: usize) -> Workload {
    let (shape, values) = (Shape::Appends, values::list_versions);
    Workload { name, description, shape, connections, pipeline: 1, keys: 1, values }
}

const MEMORY: Workload = Workload {
    name: "memory-small",
    description: "filling with 32-byte strings under 12-byte keys",
    shape: Shape::Memory,
    connections: 4,
    keys: 1_000_000,
    ..SMALL
};

pub(super) const WORKLOADS: &[Workload] = &[
    SMALL,
    Workload {
        name: "small-pipelined",
        description: "32 connections x 32 requests, 32-byte strings",
        pipeline: 32,
        ..SMALL
    },
    Workload {
        name: "records-10",
        description: "32 connections, arrays of 10 records (1 kB)",
        keys: 1000,
        values: || values::records(10, 4),
        ..SMALL
    },
    Workload {
        name: "records-400",
        description: "32 connections, arrays of 400 records (39 kB)",
        keys: 32,
        values: || values::records(400, 4),
        ..SMALL
    },
    Workload {
        name: "string-500k",
        description: "8 connections, 500 kB strings",
        connections: 8,
        keys: 8,
        values: || values::strings(2, 500_000),
        ..SMALL
    },
    Workload {
        name: "application",
        description: "32 connections, all six commands, values from scalars to 350 kB",
        shape: Shape::Mix,
        values: values::application,
        ..SMALL
    },
    appends("append-1", "successful get-and-cas appends to a 1,000-entry list, by 1 writer", 1),
    appends("append-5", "the same, by 5 writers", 5),
    appends("append-20", "the same, by 20 writers", 20),
    Workload {
        name: "sessions",
        description: "connect, three small calls, close; 8 at a time",
        shape: Shape::Sessions,
        connections: 8,
        ..SMALL
    },
    Workload {
        name: "beside-large",
        description: "small gets on 8 connections, while another gets and sets 9 MiB",
        shape: Shape::BesideLarge,
        connections: 8,
        values: || values::strings(64, 32).into_iter().chain(values::strings(1, 9 << 20)).collect(),
        ..SMALL
    },
    MEMORY,
    Workload {
        name: "memory-arrays",
        description: "filling with arrays of ten two-field records",
        keys: 100_000,
        values: || values::records(10, 2),
        ..MEMORY
    },
];
