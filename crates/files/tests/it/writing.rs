use std::{fs, io};

#[test]
fn a_write_replaces_the_file_and_leaves_nothing_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/a.txt");
    files::write_atomic(&path, "old").unwrap();
    files::write_atomic(&path, "new").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "new");
    assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
}

#[test]
fn a_full_disk_is_not_bad_input() {
    assert!(!files::Error::io("a", "write", &io::ErrorKind::StorageFull.into()).is_input());
    assert!(files::read_text("no such file").unwrap_err().is_input());
}

#[test]
fn text_never_becomes_a_formula() {
    for formula in ["=1+1", " =1", "+1", "-1", "@SUM(A1)", "\tx"] {
        assert_eq!(files::csv_text(formula), format!("'{formula}"));
    }
    assert_eq!(files::csv_text("a=1"), "a=1");
}
