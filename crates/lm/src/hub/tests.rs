use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::*;
use crate::Precision;
use crate::tests::{fixture, gap_from_reference, load};

const COMMIT: &str = "0123456789012345678901234567890123456789";

/// Serves the sharded fixture as a hub serves a private model: only with the token, and each file
/// behind a redirect. The first shard that it sends is cut short.
fn serve_hub() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let names = fs::read_dir(fixture("qwen2")).unwrap().map(|entry| entry.unwrap().file_name());
    let siblings = Vec::from_iter(names.map(|name| json!({"rfilename": name.to_str()})));
    let listing = json!({"id": "our/model", "sha": COMMIT, "siblings": siblings}).to_string();
    std::thread::spawn(move || {
        let mut has_cut = false;
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let (is_get, path) = (head[0].starts_with("GET"), head[0].split(' ').nth(1).unwrap());
            let file = path.rsplit('/').next().unwrap();
            let (status, body) = match path {
                _ if !head.iter().any(|line| line.ends_with("Bearer secret")) => (401, Vec::new()),
                _ if path.starts_with("/api/models/our/model/revision/") => {
                    (200, listing.clone().into())
                }
                _ if path.starts_with("/our/model/resolve/") => (307, Vec::new()),
                _ if path.starts_with("/moved/") => {
                    (200, fs::read(fixture("qwen2").join(file)).unwrap())
                }
                _ => (404, Vec::new()),
            };
            let is_cut = is_get
                && status == 200
                && file.ends_with(".safetensors")
                && !std::mem::replace(&mut has_cut, true);
            let fields = format!(
                "Location: /moved/{file}\r\nETag: \"{}\"\r\nX-Repo-Commit: {COMMIT}",
                hex::encode(file)
            );
            let length = body.len() + usize::from(is_cut);
            _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\n{fields}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            _ = stream.write_all(if is_get { &body } else { &[] });
        }
    });
    format!("http://{address}")
}

#[test]
fn a_download_survives_a_redirect_and_a_cut_and_then_works_offline() {
    let (cache, token) = (tempfile::tempdir().unwrap(), Some("secret\n".into()));
    let mut hub = Hub { endpoint: serve_hub(), cache: cache.path().into(), token, offline: false };
    let find = |hub: &Hub, name| hub.folder(name, None, &[], &|_| (), &|_| Ok(()));
    let refusal = |hub: &Hub, name| find(hub, name).unwrap_err().to_string();
    assert!(refusal(&hub, "our/gated").contains("HF_TOKEN"));
    assert!(refusal(&hub, "../our").contains("neither a folder"));
    let folder = find(&hub, "our/model").unwrap();
    assert!(gap_from_reference(&load(&folder, Precision::F32).unwrap(), "qwen2") < 1e-4);

    let (usual, shard) =
        (cache.path().join("usual"), folder.join("model-00002-of-00002.safetensors"));
    fs::write(&usual, "").unwrap();
    assert_eq!(shard.metadata().unwrap().permissions(), usual.metadata().unwrap().permissions());
    for lost in [shard, folder.join("chat_template.jinja")] {
        fs::remove_file(&lost).unwrap();
        assert!(find(&hub, "our/model").is_ok() && lost.exists(), "{lost:?}");
    }

    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    hub.endpoint = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    assert!(refusal(&hub, "our/other").contains("check the network"));
    hub.offline = true;
    assert_eq!(find(&hub, "our/model").unwrap(), folder);
    assert!(refusal(&hub, "our/other").contains("HF_HUB_OFFLINE"));

    // A run's own revision is found after `main` has moved on.
    fs::write(hub.root("our/model").join("refs/main"), "later").unwrap();
    assert_eq!(hub.folder("our/model", Some(COMMIT), &[], &|_| (), &|_| Ok(())).unwrap(), folder);
}

#[test]
fn the_standard_variables_are_read() {
    let hub = |set: &[(&str, &str)]| {
        Hub::from_variables(|name| {
            set.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
        })
    };
    let older = hub(&[
        ("HUGGINGFACE_HUB_CACHE", "~/models"),
        ("HUGGING_FACE_HUB_TOKEN", "t"),
        ("TRANSFORMERS_OFFLINE", "true"),
    ]);
    assert!(older.cache == env::home_dir().unwrap().join("models") && older.offline);
    assert_eq!(older.token.as_deref(), Some("t"));
    assert_eq!(hub(&[("HF_TOKEN", "t"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]).token, None);
}
