use std::io::Write;
use std::sync::Arc;

use files::Decimal;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
struct Offer {
    client_id: String,
    cost: Decimal,
    #[serde(default)]
    tags: Vec<String>,
}

fn read<T: serde::de::DeserializeOwned>(
    name: &str,
    bytes: impl AsRef<[u8]>,
) -> Result<Vec<files::Record<T>>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    files::read_records(folder.path().join(name)).map_err(|error| {
        assert!(error.is_input(), "{error}");
        error.to_string()
    })
}

/// Each offer as "line client cents".
fn offers(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let show = |record: files::Record<Offer>| {
        let Offer { client_id, cost, .. } = record.value;
        format!("{} {client_id} {}", record.line, cost.scaled(2).unwrap())
    };
    Ok(read(name, bytes)?.into_iter().map(show).collect())
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let clean = "client_id,cost\nZoë,1234.5\n7,2000\n";
    for (name, text, lines) in [
        ("a.csv", clean, [2, 3]),
        (
            "a.CSV",
            "\u{feff}Client ID , COST,Remarks\r\n Zoë , 1234.50,x\r\n\r\n7,2e3,\r\n,,\r\n",
            [2, 4],
        ),
        ("a.csv", "client_id,cost\rZoë,\"1,234.5\"\r7,\"2,000\"", [2, 3]),
        ("a.csv", "sep=;\nCost\n\ncost;client-id;\n1.234,5;Zoë;\n  \n2.000;7;\n", [5, 7]),
        ("a.tsv", "client_id\tcost\nZoë\t1\u{a0}234,5\n7\t2000\n", [2, 3]),
        (
            "a.jsonl",
            "\n{\"client_id\":\"Zoë\",\"cost\":1234.5,\"x\":1}\n\n{\"Client_ID\":7,\"cost\":\"2000\",\"tags\":null}",
            [2, 4],
        ),
        (
            "a.json",
            "[\n{\"client_id\":\"Zoë\",\n\"cost\":1234.5},\n{\"client_id\":7,\"cost\":2000}\n]\n",
            [2, 4],
        ),
    ] {
        let expected = [format!("{} Zoë 123450", lines[0]), format!("{} 7 200000", lines[1])];
        assert_eq!(offers(name, text).unwrap(), expected, "{text}");
    }

    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(offers("a.csv", utf16), offers("a.csv", clean));
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(clean.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    assert_eq!(offers("a.csv.gz", &packed), offers("a.csv", clean));
    assert!(offers("a.csv.gz", &packed[..packed.len() - 9]).unwrap_err().contains("damaged"));
}

#[test]
fn a_doubtful_file_gets_its_line_and_cause() {
    let cases: [(&str, &[u8], &str); 13] = [
        ("a.csv", b"client_id;cost\na;1.234\n", "line 2: `cost`: `1.234` may mean 1.234 or 1234"),
        ("a.csv", b"client_id,cost\na,12,5\n", "line 2: `5` lies beyond the 2 columns"),
        ("a.csv", b"client_id,cost,\na,12,5\n", "line 2: `5` lies beyond the 2 columns"),
        ("a.csv", b"client_id,cost\na,1\n\nb,n/a\n", "line 4: `cost`: `n/a` is not a number"),
        ("a.csv", b"client_id,cost\na,\n", "line 2: `cost` is missing or empty"),
        ("a.csv", b"cost,client_id\n1,\"a\n2,b\n", "line 2: a cell starts with a quote"),
        ("a.tsv", b"client_id\tcost\n\"Ada\" L.\t1\n", "line 2: a cell starts with a quote"),
        ("a.csv", b"client_id,Cost,COST\na,1,2\n", "line 2: `cost` is given twice"),
        ("a.csv", b"a,1\n", "line 1: no header found"),
        ("a.csv", b"client_id,cost\nZo\xeb,1\n", "line 2: this is not UTF-8"),
        (
            "a.jsonl",
            b"{\"client_id\":1,\"cost\":1}\n{\"cost\":",
            "line 2: this record is not valid JSON",
        ),
        ("a.xls", b"", "use .jsonl"),
        ("a.xlsx", b"client_id,cost", "another format than its extension says"),
    ];
    for (name, bytes, expected) in cases {
        let message = offers(name, bytes).unwrap_err();
        assert!(message.contains(name) && message.contains(expected), "{message}");
    }
}

#[test]
fn a_cell_holds_a_list_or_one_item() {
    let tags = |cell: &str| {
        let table = format!("client_id\tcost\ttags\na\t1\t{cell}\n");
        read::<Offer>("a.tsv", table).map(|mut records| records.remove(0).value.tags)
    };
    assert_eq!(tags(r#"["a", "b"]"#).unwrap(), ["a", "b"]);
    assert_eq!(tags("[1] A note, cited.").unwrap(), ["[1] A note, cited."]);
    for list in
        ["['a', 'b']", "['a' 'b']", "array(['a', 'b'], dtype='<U1')", "[np.str_('a'), u'b',]"]
    {
        assert_eq!(tags(list).unwrap(), ["a", "b"], "{list}");
    }
    assert_eq!(
        tags(r#"["it's", '\'"\\\n\xa0\u200b\U0001f600']"#).unwrap(),
        ["it's", "'\"\\\n\u{a0}\u{200b}😀"]
    );
    // numpy leaves out the middle of a long array.
    for broken in ["['a', 'b'", "['a' ... 'z']", "['it''s']", r"['\ud800']", "[{'a'}]"] {
        assert!(tags(broken).unwrap_err().contains("line 2: `tags`"), "{broken}");
    }
    assert_eq!(files::literal(&"[(".repeat(100_000)), None);
}

#[test]
fn a_string_field_holds_records_as_python_prints_them() {
    #[derive(Debug, Deserialize)]
    struct Chat {
        messages: Vec<serde_json::Value>,
    }
    let printed = "[{'role': 'user', 'name': None, 'ok': True}\n \
                   {'calls': array([{'at': (1., -2e-3)}],\n      dtype=object)}]";
    let row = serde_json::json!({"messages": printed}).to_string();
    let expected = [
        serde_json::json!({"role": "user", "name": null, "ok": true}),
        serde_json::json!({"calls": [{"at": [1, -0.002]}]}),
    ];
    assert_eq!(read::<Chat>("a.jsonl", row).unwrap()[0].value.messages, expected);
}

#[test]
fn quotes_and_line_breaks_inside_a_cell_are_kept() {
    let table = "client_id,cost\n\"\"\"Ada\"\",\nL.\",1\n5\" disks,2\n";
    assert_eq!(offers("a.csv", table).unwrap(), ["2 \"Ada\",\nL. 100", "4 5\" disks 200"]);
}

#[test]
fn whole_numbers_may_carry_a_point_but_no_fraction() {
    #[derive(Debug, Deserialize)]
    struct Row {
        mask: u64,
    }
    let masks = read::<Row>("a.csv", "mask\n12.0\n18446744073709551615\n").unwrap();
    assert_eq!([masks[0].value.mask, masks[1].value.mask], [12, u64::MAX]);
    assert!(read::<Row>("a.csv", "mask\n12.5\n").unwrap_err().contains("not a whole number"));
}

fn parquet_of_offers(codec: Compression) -> Vec<u8> {
    use parquet::data_type::{ByteArrayType, DoubleType};
    let schema = "message offer { required binary client_id (UTF8); required double cost; }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let properties = WriterProperties::builder().set_compression(codec).build();
    let mut writer =
        parquet::file::writer::SerializedFileWriter::new(Vec::new(), schema, properties.into())
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["Zoë".into(), "7".into()], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<DoubleType>().write_batch(&[1234.5, 0.1], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn parquet_gives_the_same_records_under_every_codec() {
    for codec in ["uncompressed", "snappy", "gzip(6)", "brotli(1)", "lz4", "lz4_raw", "zstd(1)"] {
        let bytes = parquet_of_offers(codec.parse().unwrap());
        assert_eq!(offers("a.parquet", bytes).unwrap(), ["1 Zoë 123450", "2 7 10"], "{codec}");
    }
}

#[test]
fn damaged_parquet_is_refused() {
    let bytes = parquet_of_offers(Compression::UNCOMPRESSED);
    assert!(offers("a.parquet", &bytes[..40]).unwrap_err().contains("as Parquet"));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.parquet");
    let damaged = (0..bytes.len()).filter_map(|at| {
        let mut bytes = bytes.clone();
        bytes[at] ^= 1;
        std::fs::write(&path, bytes).unwrap();
        files::read_records::<serde_json::Value>(&path).err()
    });
    assert!(damaged.filter(|error| error.to_string().contains("it is damaged")).count() > 0);
}

#[test]
#[ignore = "needs the Countdown data"]
fn a_published_parquet_file_equals_its_json_lines() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Puzzle {
        nums: Vec<u32>,
        target: u32,
    }
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/countdown");
    let [parquet, json] = ["parquet", "jsonl"]
        .map(|format| files::read_records::<Puzzle>(format!("{folder}/test.{format}")).unwrap());
    assert_eq!(parquet.len(), 2001);
    assert_eq!(parquet, json);
}

#[test]
#[ignore = "needs pandas and pyarrow in $STARMARK_PYTHON"]
fn what_pandas_and_pyarrow_write_is_read_within_the_limits() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Row {
        evidence: Vec<String>,
        messages: Vec<std::collections::BTreeMap<String, Option<String>>>,
    }
    let folder = tempfile::tempdir().unwrap();
    let python = std::env::var_os("STARMARK_PYTHON").expect("STARMARK_PYTHON is not set");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/with_pandas.py");
    let status = std::process::Command::new(python).arg(script).arg(folder.path()).status();
    assert!(status.unwrap().success());

    let rows = |name: &str| {
        let records = files::read_records::<Row>(folder.path().join(name));
        records.map(|all| Vec::from_iter(all.into_iter().map(|record| record.value)))
    };
    let expected = rows("clean.jsonl").unwrap();
    assert_eq!(expected.len(), 150);
    for name in ["lists.csv", "arrays.csv", "arrays.tsv", "strings.parquet"] {
        assert_eq!(rows(name).unwrap(), expected, "{name}");
    }
    for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"] {
        for version in ["1.0", "2.0"] {
            assert_eq!(rows(&format!("{codec}-{version}.parquet")).unwrap(), expected, "{codec}");
        }
    }
    for (name, time) in
        &files::read_rows(folder.path().join("times.parquet"), &[]).unwrap()[0].value
    {
        let time = time.as_str().unwrap();
        assert!(
            time.starts_with("2026-10-01 12:00:00") && time.contains('+') == (name == "utc"),
            "{name}: {time}"
        );
    }
    // Their rows lack `messages`, so this refusal comes before any row is read.
    for codec in ["gzip", "brotli", "zstd"] {
        let refusal = rows(&format!("liar-{codec}.parquet")).unwrap_err().to_string();
        assert!(refusal.contains("limit"), "{refusal}");
    }
}

/// A workbook whose sheets have these states and rows. A cell that starts with `<` is XML.
fn workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let (mut listed, mut links) = (String::new(), String::new());
    let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    for ((state, rows), n) in sheets.iter().zip(1..) {
        let cell = |own: &&str| match own.starts_with('<') {
            true => own.to_string(),
            false => format!("<c t='inlineStr'><is><t>{own}</t></is></c>"),
        };
        let rows: String = rows
            .iter()
            .map(|row| format!("<row>{}</row>", String::from_iter(row.iter().map(cell))))
            .collect();
        add(
            &format!("xl/worksheets/{n}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
        listed += &format!("<sheet name='S{n}' state='{state}' r:id='r{n}'/>");
        links += &format!(
            "<Relationship Id='r{n}' Type='{kinds}/worksheet' Target='worksheets/{n}.xml'/>"
        );
    }
    add(
        "xl/workbook.xml",
        format!("<workbook xmlns:r='{kinds}'><sheets>{listed}</sheets></workbook>"),
    );
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    add(
        "_rels/.rels",
        format!(
            "<Relationships><Relationship Id='r' Type='{kinds}/officeDocument' Target='xl/workbook.xml'/></Relationships>"
        ),
    );
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_what_its_cells_show() {
    let header = &["Client ID", "Cost", "Note"][..];
    let sum = &[
        "Zoë ",
        "<c><f>0.1+0.2</f><v>0.30000000000000004</v></c>",
        "<c t='e'><v>#N/A</v></c>",
    ][..];
    let table = &[&["Spring offers"], &[][..], header, sum, &["<c><v>7</v></c>", "1.234,5"]];
    let book = workbook(&[("visible", &[&["Notes"]]), ("hidden", &[header]), ("visible", table)]);
    assert_eq!(offers("a.xlsx", book).unwrap(), ["4 Zoë 30", "5 7 123450"]);

    for (sheets, cause) in [
        (
            &[("visible", &[header, &["a", "<c t='e'><v>#REF!</v></c>"]][..])][..],
            "line 2: `cost`: the cell shows #REF!",
        ),
        (&[("visible", &[header, &["a", "<c><f>1+1</f></c>"]])], "no saved result"),
        (&[("visible", &[header]), ("visible", &[header])], "could both be meant"),
        (&[("visible", &[&["Notes"], &["<c r='XFD1048576'><v>1</v></c>"]])], "no header found"),
    ] {
        let refusal = offers("a.xlsx", workbook(sheets)).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_stream_gives_the_rows_of_a_whole_reading_across_its_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let text = "é, \"\"x\"\"\n".repeat(900);
    let table = format!("Title\r\nid,text\r\n{}", format!("1,\"{text}y\"\r\n\r\n").repeat(4000));
    let list = format!("[{}{{}}]", format!("{{\n\"text\": {text:?}}},\n").repeat(300));
    for (name, content, count) in [
        ("cr.csv", "id,text\r1,a\r2,\"b\rc\"".into(), 2),
        ("a.csv", table, 4000),
        ("a.json", list, 301),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        let whole = files::read_rows(&path, &["id", "text"]).unwrap();
        let mut expected = whole.iter();
        let mut compare = |line, row| {
            assert!(
                expected.next().is_some_and(|own| own.line == line && own.value == row),
                "{name}, line {line}"
            );
            Ok(())
        };
        files::stream_rows(&path, &["id", "text"], &|_| false, &mut compare).unwrap();
        assert_eq!((whole.len(), expected.len()), (count, 0));
    }
}
