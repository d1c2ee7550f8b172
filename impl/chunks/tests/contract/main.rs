//! One set of tests for both engines, with the same expected values, which is what shows that they agree.
//! The real one needs `--features fdb` and a cluster file in `LOCKSTEP_FDB_CLUSTER_FILE`.

mod engine;
mod layer;

use std::ops::Range;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use lockstep_chunks::{Database, Engine, Isolation, Memory, Transaction, read_range};

/// An engine and a fresh prefix in it.
struct Fixture<E> {
    database: Database<E>,
    prefix: Vec<u8>,
    let_time_pass: fn(&E, Duration),
}

impl<E: Engine> Fixture<E> {
    fn new(engine: E, let_time_pass: fn(&E, Duration)) -> Self {
        let prefix = format!("lockstep-test-{:016x}/", rand::random::<u64>()).into_bytes();
        Self { database: Database::new(engine), prefix, let_time_pass }
    }

    fn key(&self, name: impl AsRef<[u8]>) -> Vec<u8> {
        [&self.prefix, name.as_ref()].concat()
    }

    fn key_of_length(&self, length: usize) -> Vec<u8> {
        self.key(vec![b'k'; length - self.prefix.len()])
    }

    fn everything(&self) -> Range<Vec<u8>> {
        self.key("")..self.key(b"\xff")
    }

    fn begin(&self) -> E::Transaction {
        self.database.engine().begin(Duration::from_secs(60)).unwrap()
    }

    async fn put(&self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let transaction = self.begin();
        transaction.set(&self.key(name), value.as_ref());
        transaction.commit().await.unwrap();
    }

    async fn clear(&self, range: Range<Vec<u8>>) {
        let transaction = self.begin();
        transaction.clear(&range.start..&range.end);
        transaction.commit().await.unwrap();
    }

    /// The stored keys, without the prefix.
    async fn keys(&self) -> Vec<Vec<u8>> {
        let all = self.everything();
        let rows =
            read_range(&self.begin(), &all.start..&all.end, Isolation::Snapshot).await.unwrap();
        rows.iter().map(|row| row.key[self.prefix.len()..].to_vec()).collect()
    }
}

fn trial<E: Engine + 'static>(
    name: String,
    fixture: Result<Fixture<E>, &'static str>,
    test: impl AsyncFnOnce(&Fixture<E>) + Send + 'static,
) -> Trial {
    let absent = fixture.as_ref().err().copied();
    let run = move || {
        let fixture = fixture?;
        tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
            test(&fixture).await;
            fixture.clear(fixture.everything()).await;
        });
        Ok(())
    };
    Trial::test(name, run).with_ignored_flag(absent.is_some()).with_kind(absent.unwrap_or_default())
}

macro_rules! on_both_engines {
    ($cluster:ident; $($test:path,)*) => {
        vec![$(
            trial(format!("memory::{}", stringify!($test)), Ok(Fixture::new(Memory::new(), Memory::advance)), $test),
            trial(format!("cluster::{}", stringify!($test)), $cluster(), $test),
        )*]
    };
}

fn main() -> std::process::ExitCode {
    #[cfg(feature = "fdb")]
    let network = lockstep_chunks::fdb::Network::start().unwrap();
    #[cfg(feature = "fdb")]
    let cluster = || {
        let file = std::env::var_os("LOCKSTEP_FDB_CLUSTER_FILE")
            .ok_or("LOCKSTEP_FDB_CLUSTER_FILE is not set")?;
        Ok(Fixture::new(network.connect(file.as_ref()).unwrap(), |_, time| {
            std::thread::sleep(time)
        }))
    };
    #[cfg(not(feature = "fdb"))]
    let cluster = || Err::<Fixture<Memory>, _>("needs the feature fdb");

    let trials = on_both_engines![
        cluster;
        engine::reads_see_own_writes_over_one_snapshot,
        engine::only_serializable_reads_of_changed_keys_conflict,
        engine::a_page_conflicts_only_as_far_as_it_went,
        engine::pages_end_at_80000_bytes,
        engine::bad_writes_fail_later_reads_and_the_commit,
        engine::the_size_limit_is_exact,
        engine::an_old_transaction_cannot_read_or_commit_what_it_read,
        layer::values_round_trip_in_both_modes,
        layer::calls_share_the_callers_transaction,
        layer::only_a_plain_get_conflicts_with_a_later_write,
        layer::a_refusal_leaves_the_callers_transaction_clean,
        layer::the_stated_cost_is_the_real_one,
        layer::tiny_chunks_and_long_keys_fit_their_groups,
        layer::tampering_is_reported_with_its_reason,
        layer::a_stray_row_is_seen_anywhere_in_a_large_value,
        layer::nested_keys_are_refused_in_either_order,
        layer::nested_keys_cannot_be_created_concurrently,
        layer::a_staged_first_write_keeps_nested_keys_out,
        layer::nested_keys_of_another_library_can_be_deleted_inner_first,
        layer::generations_wrap_where_the_number_or_the_key_runs_out,
        layer::a_staged_value_is_published_only_if_nothing_came_between,
        layer::a_fenced_write_cannot_follow_a_later_one,
        layer::a_sweep_removes_only_old_leftovers,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
