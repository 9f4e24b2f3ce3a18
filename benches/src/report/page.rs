//! The generated parts of `performance.md`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hal_core::Backend;

use super::line::{COLUMNS, Line};
use super::{chart, shaders};
use crate::measure::Plan;
use crate::rows::Part;
use crate::survey::{Survey, cores};

const PAGE: &str = "performance.md";

/// A page that has a place for one part's results.
pub struct Page {
    folder: PathBuf,
    part: Part,
}

fn marks(part: Part) -> [&'static str; 2] {
    match part {
        Part::Layer => ["<!-- generated: start -->", "<!-- generated: end -->"],
        Part::Kernels => ["<!-- generated kernels: start -->", "<!-- generated kernels: end -->"],
        Part::Graphs => ["<!-- generated graphs: start -->", "<!-- generated graphs: end -->"],
        Part::Cubecl => ["<!-- generated cubecl: start -->", "<!-- generated cubecl: end -->"],
    }
}

impl Page {
    /// Checks the page now, so that a wrong folder does not cost a whole run.
    pub fn open(folder: &Path, part: Part) -> Result<Self> {
        let page = Self { folder: folder.to_owned(), part };
        page.with_section("").map(|_| page)
    }

    pub fn write(&self, lines: &[Line], survey: &Survey, plan: Plan) -> Result<()> {
        let lines: Vec<&Line> = lines.iter().filter(|line| line.part == self.part).collect();
        let (chart, setting, times) = match self.part {
            Part::Layer => (Some("performance.svg"), first_devices(plan), String::new()),
            Part::Graphs => (Some("performance-graphs.svg"), first_devices(plan), String::new()),
            Part::Cubecl => (None, first_devices(plan), String::new()),
            Part::Kernels => {
                let times = format!("\n{}", shaders::markdown(&shaders::times(survey)));
                (Some("performance-kernels.svg"), peers(plan, survey), times)
            }
        };
        let image = chart.map(|file| format!("![Each timed row's ratio and target]({file})\n\n"));
        let image = image.unwrap_or_default();
        let section = format!("{}{setting}\n{image}{}{times}", processor(), markdown(&lines));
        let page = self.with_section(&section)?;
        if let Some(file) = chart {
            std::fs::write(self.folder.join(file), chart::svg(&lines))?;
        }
        Ok(std::fs::write(self.folder.join(PAGE), page)?)
    }

    fn with_section(&self, section: &str) -> Result<String> {
        let (path, marks) = (self.folder.join(PAGE), marks(self.part));
        let page = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        splice(&page, marks, section).with_context(|| format!("{} lacks {marks:?}", path.display()))
    }
}

fn splice(page: &str, [start, end]: [&str; 2], section: &str) -> Option<String> {
    let (before, rest) = page.split_once(start)?;
    let (_, after) = rest.split_once(end)?;
    Some(format!("{before}{start}\n{section}{end}{after}"))
}

fn markdown(lines: &[&Line]) -> String {
    let mut table = format!("| Row | Work | Baseline | {} |\n", COLUMNS.join(" | "));
    table += "|---|---|---|--:|--:|--:|--:|--:|---|\n";
    for line @ Line { row, .. } in lines {
        let cells = line.cells().map(|cell| cell.replace('|', "\\|")).join(" | ");
        table += &format!("| `{}` | {} | {} | {cells} |\n", row.name, row.work, row.baseline);
    }
    table
}

/// The first item of a Markdown list, which the next two functions continue.
fn processor() -> String {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    format!("- Processor: {model}, {} threads, {}\n", cores(), std::env::consts::OS)
}

fn peers(plan: Plan, survey: &Survey) -> String {
    let drivers = survey.drivers.iter().map(|(side, driver)| format!("- `{side}`: {driver}\n"));
    let Plan { rounds, shader_rounds, .. } = plan;
    drivers.collect::<String>()
        + &format!("- {shader_rounds} rounds of each shader, and {rounds} of the tiny launches\n")
}

fn first_devices(plan: Plan) -> String {
    let mut list = String::new();
    for backend in [&hal_opencl::OpenCl as &dyn Backend, &hal_wgpu::Wgpu] {
        if let Some(info) = backend.devices().unwrap_or_default().first() {
            let driver = info.driver.as_deref().unwrap_or("unknown driver");
            list += &format!("- `{}`: {}; {driver}\n", info.id(), info.name);
        }
    }
    let threads = std::env::var("LP_NUM_THREADS").unwrap_or_default();
    list + &format!("- {} rounds, `LP_NUM_THREADS={threads}`\n", plan.rounds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_section_is_replaced() {
        let [layer @ [start, end], [other_start, other_end], ..] = Part::ALL.map(marks);
        let other = format!("{other_start}\nkept\n{other_end}");
        let table = markdown(&Vec::from_iter(&super::super::line::examples()));
        let page = splice(&format!("{other}\n{start}\nold\n{end}\nb"), layer, &table).unwrap();
        assert_eq!(page, format!("{other}\n{start}\n{table}{end}\nb"));
        assert!(table.contains("| skipped: no \"driver\" \\| here |\n"), "{table}");
        assert_eq!(splice("no marks", layer, &table), None);
    }

    #[test]
    fn the_kernels_are_written_without_touching_the_other_part() {
        let folder = std::env::temp_dir().join(format!("hal-benches-{}", std::process::id()));
        let [layer, kernels, ..] = Part::ALL.map(|part| marks(part).join("\nold\n"));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(PAGE), format!("{kernels}\n{layer}")).unwrap();
        let mut lines = super::super::line::examples();
        (lines[0].part, lines[0].shaders) = (Part::Kernels, vec![("saxpy", 0.5), ("gelu", 0.125)]);
        let page = Page::open(&folder, Part::Kernels).unwrap();
        page.write(&lines, &crate::survey::example(), Plan::FULL).unwrap();

        let read = |file| std::fs::read_to_string(folder.join(file)).unwrap();
        let (text, chart) = (read(PAGE), read("performance-kernels.svg"));
        assert!(!folder.join("performance.svg").exists());
        std::fs::remove_dir_all(&folder).unwrap();
        assert!(text.ends_with(&layer) && !text.contains(&kernels), "{text}");
        assert!(text.contains("| `fast` |") && !text.contains("<slow>"), "{text}");
        assert!(text.contains("| gelu | 4.00 | 32.0 |"), "{text}");
        assert_eq!(chart.matches("<circle").count(), 2, "{chart}");
    }

    #[test]
    fn the_manual_has_a_place_for_the_results() {
        for part in Part::ALL {
            Page::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs"), part).unwrap();
        }
    }
}
