use wasmedge_tract_text::{Error, Labels, Result};

fn read(file: impl AsRef<[u8]>) -> Result<Vec<String>> {
    Labels::read(file.as_ref(), &mut |_| Ok(())).map(|labels| labels.iter().map(str::to_owned).collect())
}

#[track_caller]
fn assert_all_read_as(files: &[&str], expected: &[&str]) {
    for file in files {
        assert_eq!(read(file).unwrap_or_else(|error| panic!("{file:?}: {error}")), expected, "{file:?}");
    }
}

const LISTS: &[&str] = &[
    "cat\nguinea pig",
    "\u{feff}cat\r\nguinea pig\r\n\r\n",
    "cat\rguinea pig\r",
    "# Pets\n#\n\ncat\nguinea pig",
    "\"cat\"\n\"guinea pig\"",
    "0 cat\n1 guinea pig\n",
    "# Pets\n0: cat\n\n1: guinea pig",
    "My pets\n\n0 cat\n1 guinea pig",
    "  0\tcat\n  1\tguinea pig",
    "\"0\",\"cat\"\n,\n\"1\",\"guinea pig\"",
    "0.0,cat,\n1.0,guinea pig,",
    "Nr.;Tier\n0;cat\n1;guinea pig",
];

const TABLES: &[&str] = &[
    "id,name\n1,\"guinea pig\"\n0,cat\n",
    "sep=;\r\nPets;\r\n;\r\n\"Class ID\";\"Label\";\r\n0.0;cat;\r\n;\r\n1.0; guinea pig;\r\n",
    "index,mid,display_name\n0,/m/01,cat\n1,/m/02,guinea pig",
    "index, mid, display_name\n0, /m/01, \"cat\"\n1, /m/02, guinea pig",
    "name\tlegs\tid\ncat\t4\t0\nguinea pig\t4\t1",
    ",label\n0,cat\n1,guinea pig",
    "LabelName,DisplayName\n/m/01,cat\n/m/02,guinea pig",
];

const DOCUMENTS: &[&str] = &[
    r#"["cat","guinea pig"]"#,
    "// Pets\r\n[\r\n\t\"c\\u0061t\",\r\n\t\"guinea pig\",\r\n]",
    r#"{"1":"guinea pig","0":"cat"}"#,
    r#"{"0": ["n01", "cat"], "1": ["n02", "guinea pig"]}"#,
    r#"{"guinea pig": 1, "cat": 0}"#,
    r#"{"architectures": ["ViT"], "id2label": {"0": "cat", "1": "guinea pig"}, "label2id": {"x": 0}, "eps": 1e-12}"#,
    r#"{"labels": ["cat", "guinea pig"], "classes": 2}"#,
    r#"{"categories": [{"id": 1, "name": "guinea pig"}, {"supercategory": "pet", "id": 0, "name": "cat"}]}"#,
    r#"[[1, "guinea pig"], [0, "cat"]]"#,
    "{0: 'cat',\n 1: \"guinea pig\"}",
    "# Pets\nCLASSES = [  # in order\n    'cat',\n    'guinea pig',\n]",
    "{0: {'id': 0, 'name': 'cat'}, 1: {'id': 1, 'name': 'guinea pig'}}",
    "[cat, guinea pig]",
    "path: ../pets\nnames:\n  0: cat\n  1: guinea pig\n",
    "nc: 2\nnames: ['cat', 'guinea pig']",
    "---\n- cat\n- guinea pig",
    "0: 'cat'\n1: 'guinea pig'",
];

const LABEL_MAPS: &[&str] = &[
    "item {\n  id: 0\n  name: 'cat'\n}\n\nitem {\n  id: 1\n  name: 'guinea pig'\n}\n",
    "# Pets\ritem{name:\"/m/02\",id:1,display_name:\"guinea pig\"} # small\ritem: { display_name: 'cat'; id: 0 }",
    "item { id: 0 name: 'cat' keypoints { id: 5 label: 'nose' } frequency: RARE ancestor_ids: [1, -2] }
     item { name: 'guinea pig' label: 1 }",
];

#[test]
fn files_read_as_people_save_them() {
    assert_all_read_as(&[LISTS, TABLES, DOCUMENTS, LABEL_MAPS].concat(), &["cat", "guinea pig"]);
}

#[test]
fn quotes_and_escapes_come_off() {
    let files = [
        "\"a, b\"\n\"5\"\" é😀\"",
        "0,\"a, b\"\n1,\"5\"\" é😀\"",
        "id,name\n0,\"a, b\"\n1,\"5\"\" é😀\"",
        "id,name\n0,a, b\n1,5\" é😀",
        "id, name\n0, \"a, b\"\n1, \"5\"\" é😀\"",
        r#"["a, b", "5\" \u00e9\ud83d\ude00"]"#,
        r#"{0: 'a, b', 1: '5" é😀'}"#,
        r#"item { id: 0 name: "a, b" } item { id: 1 name: "5\" \303\251😀" }"#,
    ];
    assert_all_read_as(&files, &["a, b", "5\" é😀"]);
}

#[test]
fn what_only_resembles_an_index_or_markup_stays_in_the_labels() {
    for lines in [
        ["0", "1"],
        ["20 km/h", "30 km/h"],
        ["1 cent", "1 euro"],
        ["1.0 mm", "2.0 mm"],
        ["0 none", "many"],
        ["0 a", "9999999 b"],
        ["n01440764 tench, Tinca tinca", "n01443537 goldfish"],
        ["name", "id"],
        ["label,", "tag,"],
        ["label, tag", "sticker"],
        ["item", "thing"],
        ["[PAD]", "[UNK]"],
        ["[0, 10)", "[10, 20)"],
        ["[0, 9]", "[10, 19]"],
        ["{", "}"],
        ["#", "$"],
        ["- minus", "+ plus"],
        ["\"", "\"a\""],
    ] {
        assert_all_read_as(&[&lines.join("\n")], &lines);
    }
    assert_all_read_as(&["{0: 7, 1: 9}", r#"{"0": "7", "1": "9"}"#, "[7, 9]"], &["7", "9"]);
}

#[test]
fn a_blank_line_or_a_missing_index_keeps_its_class() {
    let files = [
        "\ncat\n\ndog\n",
        "1 cat\n3 dog",
        "id,name\n1,cat\n2,\n3,dog",
        r#"[null, "cat", "", "dog"]"#,
        r#"{"1": "cat", "3": "dog"}"#,
        "item { id: 1 name: 'cat' } item { id: 3 name: 'dog' }",
    ];
    assert_all_read_as(&files, &["", "cat", "", "dog"]);
    assert_all_read_as(&["", "\r\n"], &[]);
}

#[test]
fn unicode_and_western_encodings_are_decoded() {
    for file in [&b"\xff\xfe\xe9\0\n\0"[..], b"\xfe\xff\0\xe9", b"\xe9"] {
        assert_eq!(read(file).unwrap(), ["é"]);
    }
    assert_eq!(read(b"Cooper\x92s hawk\nb\x9cuf\n\x80 coin").unwrap(), ["Cooper’s hawk", "bœuf", "€ coin"]);
    for labels in
        ["jalapeño", "pão\nmaçã\nlimão", "æble\nrødgrød\nål", "Bär\nLöwe\nFuß", "5 µm\n20 °C\n½ m²", "þorskur\nýsa"]
    {
        let latin_1: Vec<u8> = labels.chars().map(|c| c as u8).collect();
        assert_eq!(read(latin_1).unwrap().join("\n"), labels);
    }
}

#[test]
fn other_encodings_are_named() {
    for (encoding, labels) in [
        (encoding_rs::SHIFT_JIS, "ねこ\nいぬ\nとり"),
        (encoding_rs::SHIFT_JIS, "猫\n犬\n鳥"),
        (encoding_rs::GBK, "小猫\n小狗\n飞机\n汽车"),
        (encoding_rs::EUC_KR, "고양이\n강아지"),
        (encoding_rs::WINDOWS_1251, "кошка\nсобака"),
        (encoding_rs::WINDOWS_1250, "żółw\nłoś\nźrebię\nchrząszcz\nćma\nkoń"),
    ] {
        let error = read(encoding.encode(labels).0).unwrap_err().to_string();
        assert_eq!(error, format!("the labels seem to be in {}: save them as UTF-8", encoding.name()));
    }
}

#[test]
fn what_cannot_be_read_for_certain_is_refused() {
    for (file, mention) in [
        (&b"\xff\xd8\xff\xe0\0"[..], "line 1 has a NUL"),
        (b"\xff\xfe\0\0a\0\0\0", "not a text file"),
        (b"\xef\xbb\xbfcaf\xe9", "damaged UTF-8"),
        (b"<!DOCTYPE html>\n<p>cat", "the markup \"<!DOCTYPE html>\""),
        (b"id,name\n0,cat\nn02,\x1bdog", r#"line 3 of the labels' table, "n02,\u{1b}dog", lacks"#),
        (b"id,name\n0,cat\n0,dog", "line 3 of the labels' table, \"0,dog\", has a repeated"),
        (b"name,id\ncat,0\n1", "line 3"),
        (b"id,name,legs\n0,cat, tabby,4", "more cells than the header"),
        (b"name,code\ndog,1\ncat,0", "head that column `index`"),
        (b"[\n\"cat\",\n\"dog", "not valid JSON"),
        (br#"{"0": "cat", "0": "dog"}"#, "class 0 has a second label, \"dog\""),
        (br#"{"0": 0, "10": 1}"#, "either could be the class"),
        (br#"{"n01": "cat"}"#, "\"n01\" in place of a class's number"),
        (br#"{"model_type": "vit", "layers": 12}"#, "a key such as `id2label`"),
        (br#"[{"id": "n01", "name": "cat"}]"#, "\"n01\" in place of a class's number"),
        (br"{0: 'caf\xe9'}", "backslash"),
        (b"{0: u'cat', 1: u'dog'}", "no plain string"),
        (b"[u'cat', u'dog']", "no plain string"),
        (b"names: [&a cat, *a]", "alias"),
        (b"item {\n  id: 1\n  name: cat\n}", "line 3 of the label map"),
        (b"item {\n  id: 1\n  name: 'cat'", "of the label map cannot be read"),
        (b"item { name: 'cat' }", "lacks an id"),
    ] {
        let error = read(file).map_err(|error| error.to_string());
        assert!(error.as_ref().is_err_and(|error| error.contains(mention)), "{}: {error:?}", file.escape_ascii());
    }
    assert!(read(format!("{}'a', 'b'", "[".repeat(100_000))).is_err());
}

#[test]
fn too_many_classes_are_refused() {
    assert_eq!(read("a\n".repeat(1 << 20)).unwrap().len(), 1 << 20);
    for file in [&*"a\n".repeat((1 << 20) + 1), "{9999999999: 'a'}", "id,name\n1048576,a"] {
        assert!(matches!(read(file), Err(Error::Limit(_))));
    }
}

#[test]
fn damage_anywhere_gives_labels_or_an_error_on_one_line() {
    for file in [LISTS, TABLES, DOCUMENTS, LABEL_MAPS].concat() {
        for (at, byte) in (0..file.len()).flat_map(|at| b"\n\x1b\"'\\,[}\xe9".map(|byte| (at, byte))) {
            let mut damaged = file.as_bytes().to_vec();
            damaged[at] = byte;
            for error in [read(&damaged), read(&damaged[..=at])].into_iter().filter_map(Result::err) {
                assert!(!error.to_string().contains(char::is_control), "{}: {error:?}", damaged.escape_ascii());
            }
        }
    }
}
