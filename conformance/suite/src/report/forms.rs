//! The forms that are written to files.

use anyhow::Result;
use serde_json::{Value, json};

use super::overview::Overview;
use super::{html, junit, markdown};
use crate::run::Report;

/// The version of the JSON form.
const JSON_VERSION: u32 = 1;

/// A result that can be written in every form.
pub trait Forms {
    /// JUnit XML.
    fn junit(&self) -> Result<String>;
    /// Versioned JSON.
    fn json(&self) -> Result<String>;
    /// A summary for a CI job.
    fn markdown(&self) -> String;
    /// One self-contained page.
    fn html(&self) -> String;
    /// Whether it quotes an application's data, so that only their owner may read its files.
    fn is_private(&self) -> bool {
        false
    }
}

fn versioned(mut json: Value, exit_status: u8) -> Value {
    json["version"] = JSON_VERSION.into();
    json["exit_status"] = exit_status.into();
    json
}

fn report_json(report: &Report) -> Value {
    let mut json = versioned(json!(report), report.exit_status());
    json["findings"] = json!(report.findings());
    json
}

impl Forms for Overview<'_> {
    fn junit(&self) -> Result<String> {
        junit::document(self)
    }

    fn json(&self) -> Result<String> {
        let runs =
            Vec::from_iter(self.runs.iter().map(
                |(column, report)| json!({ "column": column, "report": report_json(report) }),
            ));
        let Overview { suite, absent, broken, .. } = self;
        let json = json!({ "suite": suite, "runs": runs, "absent": absent, "broken": broken });
        Ok(format!("{:#}\n", versioned(json, self.exit_status())))
    }

    fn markdown(&self) -> String {
        markdown::summary(self)
    }

    fn html(&self) -> String {
        html::overview(self)
    }
}

impl Forms for Report {
    fn junit(&self) -> Result<String> {
        Overview::from(self).junit()
    }

    fn json(&self) -> Result<String> {
        Ok(format!("{:#}\n", report_json(self)))
    }

    fn markdown(&self) -> String {
        Overview::from(self).markdown()
    }

    fn html(&self) -> String {
        Overview::from(self).html()
    }

    fn is_private(&self) -> bool {
        self.is_private
    }
}
