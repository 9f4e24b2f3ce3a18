//! The results as JUnit XML, with a test suite for each device.

use std::io::Result;

use quick_xml::events::{BytesDecl, BytesText, Event};

use super::results::{CaseResult, DeviceResults, Results, Status};
use crate::text::printable;

type Writer = quick_xml::Writer<Vec<u8>>;

pub(super) fn render(results: &Results) -> Result<Vec<u8>> {
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").write_inner_content(|xml| {
        results.devices.iter().try_for_each(|device| test_suite(xml, device))
    })?;
    xml.write_indent()?;
    Ok(xml.into_inner())
}

fn test_suite(
    xml: &mut Writer,
    DeviceResults { id, tally, cases, .. }: &DeviceResults,
) -> Result<()> {
    let element = xml.create_element("testsuite").with_attributes([
        ("name", id.as_str()),
        ("tests", &cases.len().to_string()),
        ("failures", &tally.failed.to_string()),
        ("skipped", &tally.skipped.to_string()),
    ]);
    element.write_inner_content(|xml| cases.iter().try_for_each(|it| test_case(xml, id, it)))?;
    Ok(())
}

fn test_case(xml: &mut Writer, device: &str, result: &CaseResult) -> Result<()> {
    let CaseResult { case, status, seconds } = result;
    let element = xml.create_element("testcase").with_attributes([
        ("classname", format!("{device}.{}", case.area).as_str()),
        ("name", &case.name),
        ("time", &format!("{seconds:.3}")),
    ]);
    match status {
        Status::Passed => element.write_empty()?,
        Status::Skipped { reason } => element.write_inner_content(|xml| {
            let skipped = xml.create_element("skipped");
            skipped.with_attribute(("message", printable(reason).as_str())).write_empty().map(drop)
        })?,
        Status::Failed { kind, message } => element.write_inner_content(|xml| {
            let message = printable(message);
            let summary = message.lines().next().unwrap_or_default();
            xml.create_element("failure")
                .with_attributes([("type", *kind), ("message", summary)])
                .write_text_content(BytesText::new(&message))
                .map(drop)
        })?,
    };
    Ok(())
}

#[cfg(test)]
mod tests {
    use roxmltree::{Document, Node};

    use super::*;
    use crate::conformance::results::example;

    fn find<'a>(document: &'a Document, tag: &str) -> Node<'a, 'a> {
        document.descendants().find(|node| node.has_tag_name(tag)).unwrap()
    }

    #[test]
    fn a_parser_finds_the_counts_and_the_cases() {
        let xml = String::from_utf8(render(&example()).unwrap()).unwrap();
        let document = Document::parse(&xml).unwrap();
        let attributes = |tag| {
            let all = find(&document, tag).attributes();
            all.map(|it| format!("{}={}", it.name(), it.value())).collect::<Vec<_>>()
        };
        assert_eq!(attributes("testsuite"), ["name=toy:0", "tests=3", "failures=1", "skipped=1"]);
        assert_eq!(
            attributes("testcase"),
            ["classname=toy:0.copy", "name=copy::good", "time=0.500"]
        );
        assert_eq!(attributes("failure"), ["type=hang", "message=hang: <a> & \"b\"\u{FFFD}"]);
        assert_eq!(attributes("skipped"), ["message=no kernels"]);
    }

    #[test]
    fn markup_and_control_characters_stay_text() {
        let markup = "</failure>]]><!-- &amp; 'é' \"名\" ";
        let controls = ('\0'..' ').filter(|c| !matches!(c, '\t' | '\n' | '\r'));
        let forbidden: String = controls.chain(['\u{FFFE}', '\u{FFFF}']).collect();
        let mut results = example();
        let cases = &mut results.devices[0].cases;
        cases[1].status =
            Status::Failed { kind: "crash", message: format!("{markup}{forbidden}\n\tend") };
        cases[2].status = Status::Skipped { reason: format!("{markup}{forbidden}") };

        let xml = String::from_utf8(render(&results).unwrap()).unwrap();
        let document = Document::parse(&xml).unwrap();
        let expected = format!("{markup}{}", "\u{FFFD}".repeat(31));
        assert_eq!(find(&document, "skipped").attribute("message"), Some(&*expected));
        assert_eq!(find(&document, "failure").attribute("message"), Some(&*expected));
        assert_eq!(find(&document, "failure").text(), Some(&*format!("{expected}\n\tend")));
    }
}
