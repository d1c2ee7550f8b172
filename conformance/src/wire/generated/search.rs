//! Running the generated cases for a while, and reporting what they find.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use lockstep_wire::Framing;

use super::history::History;
use super::lower::Lowered;
use super::profiles::{PROFILES, Profile};
use super::reduce::Reduction;
use crate::namespace::Namespace;
use crate::report::Failure;
use crate::suite::{CaseInfo, LOST_DATA, Run, Verdict, show_progress};
use crate::target::guard::Breach;
use crate::wire::check::LEFT_OUT;
use crate::wire::session::parse_time;
use crate::wire::v2::lower_for;

/// The least time that a failure is shrunk for, as a share of `--shrink-time`, once that is used up.
const SHRINK_RESERVE: u32 = 10;

/// The options of the generated cases.
#[derive(Debug, Clone, clap::Args)]
pub struct SearchOptions {
    /// Soak: keep generating histories for this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub duration: Option<Duration>,
    /// Stop the usual histories after this long, so that a slow target does not make a slow run
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_time, conflicts_with = "duration")]
    pub time_limit: Duration,
    /// How long to spend on making generated failures small
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_time)]
    pub shrink_time: Duration,
    /// Where to save generated failures, as vectors
    #[arg(long, value_name = "FOLDER", default_value = "lockstep-failures")]
    pub save_to: Option<PathBuf>,
}

/// Saves nothing.
impl Default for SearchOptions {
    fn default() -> Self {
        SearchOptions {
            duration: None,
            time_limit: Duration::from_secs(5),
            shrink_time: Duration::from_secs(10),
            save_to: None,
        }
    }
}

/// Why a history is being run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To find a failure, giving up at this time if there is one.
    Search(Option<Instant>),
    /// To see whether it still fails.
    Shrink,
    /// To see whether it still hangs, with so short a wait that a slow reply may be taken for none.
    ShrinkHastily,
    /// To describe a failure that is expected.
    Confirm,
}

/// What went wrong in one history.
#[derive(Debug)]
pub struct Finding {
    /// Equal for failures of the same kind.
    pub kind: String,
    /// Whether it is a timeout.
    pub is_hang: bool,
    /// The move at which it showed, from 1.
    pub culprit: usize,
    /// The description, which may be left empty while shrinking.
    pub failure: Failure,
}

/// What histories are run on: one target, or two that are compared.
pub trait Judge {
    /// Runs a history, and says how many operations it checked.
    fn attempt(
        &mut self,
        lowered: &Lowered,
        namespace: &Namespace,
        purpose: Purpose,
    ) -> Result<(u64, Option<Finding>), Breach>;
    /// What the targets speak.
    fn framing(&self) -> Framing;
    /// Whether a target is live.
    fn is_live(&self) -> bool;
    /// Why there is no point in going on, if there is none.
    fn hopeless(&self) -> Option<String>;
    /// The command that runs a saved vector.
    fn replay_command(&self, file: String) -> Vec<String>;
}

/// The generated cases.
pub fn catalogue() -> impl Iterator<Item = CaseInfo> {
    PROFILES.iter().map(Profile::info)
}

struct Progress {
    profile: &'static Profile,
    info: CaseInfo,
    round: usize,
    operations: u64,
    elapsed: Duration,
}

impl Progress {
    /// In a soak, a case first has to wait for all others to finish the usual number of histories.
    fn effort(&self) -> (usize, u64) {
        let trips = self.operations / self.profile.operations_a_trip;
        (self.round / self.profile.rounds, trips + self.round as u64)
    }
}

/// Runs the selected generated cases, taking turns, and records each in `run`.
pub fn search(run: &mut Run, judge: &mut impl Judge, options: &SearchOptions) {
    let start = |profile: &'static Profile| Progress {
        profile,
        info: profile.info(),
        round: 0,
        operations: 0,
        elapsed: Duration::ZERO,
    };
    let mut open: Vec<Progress> =
        PROFILES.iter().map(start).filter(|case| run.wants(&case.info)).collect();
    for case in open.extract_if(.., |case| judge.is_live() && !case.profile.has_ordinary_form) {
        run.record(&case.info, Verdict::Skipped(LEFT_OUT.to_owned()), 0, Duration::ZERO);
    }
    let mut deadline = Instant::now() + options.duration.unwrap_or(options.time_limit);
    let (mut shrink_time, mut operations) = (options.shrink_time, 0);
    while !run.is_stopped() {
        // The case that has done least goes next, so that a slow target still gets all the cheap
        // histories. Counting time instead of operations would make the order differ between runs.
        let has_more = |index: &usize| {
            options.duration.is_some() || open[*index].round < open[*index].profile.rounds
        };
        let Some(index) =
            (0..open.len()).filter(has_more).min_by_key(|index| open[*index].effort())
        else {
            break;
        };
        // Every case runs one whole history, however slow the target.
        let (limit, started) = ((open[index].round > 0).then_some(deadline), Instant::now());
        if limit.is_some_and(|limit| started > limit) {
            if options.duration.is_none() {
                let (done, usual) = open.iter().fold((0, 0), |(done, usual), case| {
                    (done + case.round, usual + case.profile.rounds)
                });
                run.note(format!("time allowed {done} of the usual {usual} generated histories; --time-limit gives them longer"));
            }
            break;
        }
        let case = &mut open[index];
        let history = case.profile.draft(run.seed(), case.round, judge.is_live()).history();
        let (checked, finding) = match attempt(judge, &history, Purpose::Search(limit)) {
            Ok(attempted) if !run.has_lost_data() => attempted,
            ended => {
                let verdict = ended.map_or_else(
                    |it| Verdict::Skipped(it.left_out()),
                    |_| Verdict::Unknown(LOST_DATA.to_owned()),
                );
                let case = open.remove(index);
                run.record(&case.info, verdict, case.operations, case.elapsed);
                continue;
            }
        };
        case.round += 1;
        case.operations += checked;
        case.elapsed += started.elapsed();
        operations += checked;
        show_progress(&format!(
            "{operations} generated operations, {} s left",
            deadline.saturating_duration_since(started).as_secs()
        ));
        if let Some(finding) = finding {
            let (case, found) = (open.remove(index), Instant::now());
            let failure = if run.is_known_failure(&case.info) {
                finding.failure
            } else {
                let allowance = (shrink_time / 2).max(options.shrink_time / SHRINK_RESERVE);
                let reduction = Reduction {
                    judge,
                    profile: case.profile,
                    seed: run.seed(),
                    round: case.round - 1,
                    deadline: found + allowance,
                };
                reduction.report(finding, options.save_to.as_deref())
            };
            shrink_time = shrink_time.saturating_sub(found.elapsed());
            deadline += found.elapsed();
            run.record(
                &case.info,
                Verdict::Failed(Box::new(failure)),
                case.operations,
                case.elapsed + found.elapsed(),
            );
        }
        judge.hopeless().into_iter().for_each(|reason| run.stop(reason));
    }
    // A soak may be ended by hand, and what it had checked by then stands.
    for case in open.iter().filter(|case| case.round > 0) {
        run.record(&case.info, Verdict::Passed, case.operations, case.elapsed);
    }
}

/// Every attempt has fresh keys, so nothing that an earlier one left can affect it.
pub(super) fn attempt(
    judge: &mut impl Judge,
    history: &History,
    purpose: Purpose,
) -> Result<(u64, Option<Finding>), Breach> {
    let namespace = Namespace::fresh();
    judge.attempt(&lower_for(judge.framing(), history, &namespace), &namespace, purpose)
}
