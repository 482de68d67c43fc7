//! Figures, their targets, and the table that shows them.

use std::{process::ExitCode, time::Duration};

pub struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    target: Option<Target>,
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self { name: name.into(), value, unit, target: None }
    }

    pub fn millis(name: impl Into<String>, time: Duration) -> Self {
        Self::new(name, time.as_secs_f64() * 1e3, "ms")
    }

    pub fn at_most(self, bound: f64) -> Self {
        Self { target: Some(Target::AtMost(bound)), ..self }
    }

    pub fn at_least(self, bound: f64) -> Self {
        Self { target: Some(Target::AtLeast(bound)), ..self }
    }
}

/// The value that `percent` of the samples do not exceed.
pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort_unstable();
    samples.get(samples.len().saturating_sub(1) * percent / 100).copied().unwrap_or_default()
}

/// Prints each section as soon as it is over.
pub struct Table {
    missed: usize,
    failed: usize,
}

impl Table {
    pub fn begin() -> Self {
        println!("{:56}{:>10}{:16}", "", "measured", "          target");
        Self { missed: 0, failed: 0 }
    }

    pub fn add(&mut self, heading: &str, figures: anyhow::Result<Vec<Figure>>) {
        println!("{heading}");
        match figures {
            Ok(figures) => figures.into_iter().for_each(|figure| self.row(figure)),
            Err(error) => {
                println!("  FAILED: {error:#}");
                self.failed += 1;
            }
        }
    }

    fn row(&mut self, Figure { name, value, unit, target }: Figure) {
        let verdict = target.map(|target| {
            let (sign, bound, is_met) = match target {
                Target::AtMost(bound) => ('≤', bound, value <= bound),
                Target::AtLeast(bound) => ('≥', bound, value >= bound),
            };
            self.missed += usize::from(!is_met);
            format!("{sign} {bound:<8.1}{}", if is_met { "met" } else { "MISSED" })
        });
        println!("  {name:54}{value:10.2} {unit:7}{}", verdict.unwrap_or_default());
    }

    pub fn end(self, is_smoke_test: bool) -> ExitCode {
        let Self { missed, failed } = self;
        if is_smoke_test {
            println!(
                "\nSections failed: {failed}. This was a smoke test, whose figures mean nothing: use `cargo bench`."
            );
        } else {
            println!("\nSections failed: {failed}. Targets missed: {missed}.");
        }
        ExitCode::from(u8::from(failed > 0 || (missed > 0 && !is_smoke_test)))
    }
}
