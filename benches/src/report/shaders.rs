//! The tables that have a line for each shader.

use super::line::{Line, ratio, three_digits};
use crate::measure::{Outcome, Quartiles};
use crate::survey::{Summary, Survey, geometric_mean};

/// The first line is the header.
pub(super) type Table = Vec<Vec<String>>;

/// Each side's median milliseconds. A side that ran nothing is left out.
pub(super) fn times(survey: &Survey) -> Table {
    let shaders = survey.shaders();
    let column = |side| {
        let median = |&shader: &&'static str| match survey.cells.get(&(shader, side))? {
            Outcome::Measured(samples) => Some(Quartiles::of(samples.clone()).median / 1e6),
            Outcome::Skipped(_) | Outcome::Failed(_) => None,
        };
        (format!("{side}"), shaders.iter().map(median).collect())
    };
    table("Milliseconds", &shaders, survey.sides().into_iter().map(column), three_digits)
}

/// The ratios behind each row that is a mean.
pub(super) fn ratios(survey: &Survey, lines: &[Line]) -> Table {
    let shaders = survey.shaders();
    let column = |line: &Line| {
        let comparison = line.row.comparison()?;
        let [ours, baseline] = comparison.sides;
        let of = |shader: &&str| Some(line.shaders.iter().find(|(name, _)| name == shader)?.1);
        let is_mean = comparison.summary == Summary::GeometricMean && line.shaders.len() > 1;
        is_mean.then(|| (format!("{ours}/{baseline}"), shaders.iter().map(of).collect()))
    };
    table("Ratio", &shaders, lines.iter().filter_map(column), ratio)
}

/// A column with no gap ends in its geometric mean. With no column, the table is empty.
fn table(
    corner: &str,
    shaders: &[&str],
    columns: impl Iterator<Item = (String, Vec<Option<f64>>)>,
    show: fn(f64) -> String,
) -> Table {
    let names = [&[corner], shaders, &["geometric mean"]].concat();
    let mut table: Table = names.into_iter().map(|name| vec![name.to_owned()]).collect();
    for (title, numbers) in columns.filter(|(_, numbers)| numbers.iter().any(Option::is_some)) {
        let whole: Option<Vec<f64>> = numbers.iter().copied().collect();
        let mean = whole.map(|numbers| geometric_mean(numbers.into_iter()));
        let cells = numbers.into_iter().chain([mean]).map(|cell| cell.map_or("-".into(), show));
        table.iter_mut().zip([title].into_iter().chain(cells)).for_each(|(a, b)| a.push(b));
    }
    table.retain(|line| line.len() > 1);
    table
}

pub(super) fn text(table: &Table) -> String {
    let width = |column: usize| table.iter().map(|line| line[column].len()).max().unwrap_or(0);
    let layout = |line: &Vec<String>| {
        let numbers = (1..line.len()).map(|at| format!("  {:>1$}", line[at], width(at)));
        format!("{:2$}{}\n", line[0], numbers.collect::<String>(), width(0))
    };
    table.iter().map(layout).collect()
}

pub(super) fn markdown(table: &Table) -> String {
    let Some((header, lines)) = table.split_first() else { return String::new() };
    let layout = |line: &Vec<String>| format!("| {} |\n", line.join(" | "));
    let rule = format!("|---|{}\n", "--:|".repeat(header.len() - 1));
    layout(header) + &rule + &lines.iter().map(layout).collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shaders_run_down_and_the_sides_that_ran_across() {
        let expected = "| Milliseconds | host | lavapipe | pocl |\n\
                        |---|--:|--:|--:|\n\
                        | saxpy | 1.00 | 2.00 | 2.00 |\n\
                        | gelu | 4.00 | 32.0 | - |\n\
                        | geometric mean | 2.00 | 8.00 | - |\n";
        assert_eq!(markdown(&times(&crate::survey::example())), expected);
        assert_eq!(text(&times(&Survey::default())), "");
    }
}
