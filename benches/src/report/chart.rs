//! The timed rows as an SVG chart: a bar from equal time to each ratio, and a tick at its target.
//! A row that is a mean also has a dot for each shader.

use super::line::{Line, ratio};
use crate::measure::{Figures, Outcome};

const WIDTH: f64 = 900.0;
const PLOT: [f64; 2] = [440.0, 830.0];
const TOP: f64 = 64.0;
const PITCH: f64 = 20.0;

const STYLE: &str = "text{font:12px sans-serif;fill:#222}.end{text-anchor:end}\
    .middle{text-anchor:middle}.met{fill:#2a78b5}.missed{fill:#d9731a}\
    .shader{fill:#222;opacity:.55}\
    .grid{stroke:#ddd}.equal{stroke:#888}.target{stroke:#000;stroke-width:2}";

pub(super) fn svg(lines: &[&Line]) -> String {
    let timed = lines.iter().filter_map(|&line| match line.outcome {
        Outcome::Measured(figures @ Figures::Times { .. }) => Some((line, figures.ratio())),
        _ => None,
    });
    let bars: Vec<_> = timed.collect();
    let marks = |&(line, found): &(&Line, f64)| [dots(line), vec![line.row.target, found]].concat();
    let powers = || bars.iter().flat_map(marks).map(f64::log2);
    let (low, high) = (powers().fold(-1.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let x = |ratio: f64| PLOT[0] + (PLOT[1] - PLOT[0]) * (ratio.log2() - low) / (high - low);
    let bottom = TOP + PITCH * bars.len() as f64;
    let height = bottom + 12.0;

    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}">"#),
        format!("<style>{STYLE}</style>"),
        format!(r##"<rect width="{WIDTH}" height="{height}" fill="#fff"/>"##),
        text(
            [WIDTH / 2.0, 24.0],
            "middle",
            "Our time over the baseline's: left is faster. A black tick is the target, \
             and an orange bar misses it.",
        ),
    ];
    if bars.iter().any(|(line, _)| !dots(line).is_empty()) {
        parts.push(text([WIDTH / 2.0, 40.0], "middle", "Each dot is one shader."));
    }
    for power in low as i32..=high as i32 {
        let (at, whole) = (x(2f64.powi(power)), 2f64.powi(power.abs()));
        let label = if power < 0 { format!("1/{whole}") } else { whole.to_string() };
        parts.push(text([at, TOP - 8.0], "middle", &label));
        parts.push(rule(at, [TOP, bottom], if power == 0 { "equal" } else { "grid" }));
    }
    for (index, &(line, found)) in bars.iter().enumerate() {
        let top = TOP + PITCH * index as f64;
        let (left, width) = (x(found.min(1.0)), (x(found) - x(1.0)).abs().max(1.0));
        let (y, class) = (top + 4.0, if line.is_met() { "met" } else { "missed" });
        let title = format!("{} / {}", line.row.work, line.row.baseline);
        parts.extend([
            text([PLOT[0] - 12.0, top + 14.0], "end", &title),
            format!(
                r#"<rect class="{class}" x="{left:.1}" y="{y}" width="{width:.1}" height="12"/>"#
            ),
            rule(x(line.row.target), [top + 2.0, top + 18.0], "target"),
            text([WIDTH - 16.0, top + 14.0], "end", &ratio(found)),
        ]);
        let y = top + 10.0;
        let dot =
            |ratio| format!(r#"<circle class="shader" cx="{:.1}" cy="{y}" r="2"/>"#, x(ratio));
        parts.extend(dots(line).into_iter().map(dot));
    }
    parts.join("\n") + "\n</svg>\n"
}

fn dots(line: &Line) -> Vec<f64> {
    let is_mean = line.shaders.len() > 1 && line.worst().is_none();
    line.shaders.iter().filter(|_| is_mean).map(|&(_, ratio)| ratio).collect()
}

fn text([x, y]: [f64; 2], class: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text class="{class}" x="{x:.1}" y="{y}">{words}</text>"#)
}

fn rule(x: f64, [top, bottom]: [f64; 2], class: &str) -> String {
    format!(r#"<path class="{class}" d="M{x:.1} {top}V{bottom}"/>"#)
}

#[cfg(test)]
mod tests {
    #[test]
    fn bars_run_from_equal_time_to_their_ratio() {
        let svg = super::svg(&Vec::from_iter(&super::super::line::examples()));
        assert!(svg.contains(r#"class="met" x="440.0" y="68" width="195.0""#), "{svg}");
        assert!(svg.contains(r#"class="missed" x="635.0" y="88" width="195.0""#), "{svg}");
        assert!(svg.contains("&lt;slow> / raw") && !svg.contains("counted"), "{svg}");
    }
}
