use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use lockstep_server::BackgroundServer;
use lockstep_wire::frame;
use serde_json::Value;

use super::Folder;

fn bench(arguments: &[&str], status: i32, part: &str) -> Value {
    let folder = Folder::new();
    let quick = ["bench", "--rounds", "2", "--duration", "40ms", "--timeout", "30s", "--json", "j"];
    folder.expect(&[&quick, arguments].concat(), status, part);
    serde_json::from_str(&folder.read("j")).unwrap()
}

/// Passes everything on to `server`, and shows each request to `watch` first.
fn proxy(server: &BackgroundServer, watch: impl Fn(&mut [u8]) + Clone + Send + 'static) -> String {
    let (listener, server) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), server.address().to_string());
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut upstream, watch) = (TcpStream::connect(&server).unwrap(), watch.clone());
            let (mut replies, mut back) =
                (upstream.try_clone().unwrap(), client.try_clone().unwrap());
            [&client, &upstream].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            thread::spawn(move || io::copy(&mut replies, &mut back));
            thread::spawn(move || {
                let mut request = vec![0; 4];
                while client.read_exact(&mut request[..4]).is_ok() {
                    request.resize(frame::claimed_length(&request).unwrap(), 0);
                    client.read_exact(&mut request[4..])?;
                    watch(&mut request[4..]);
                    upstream.write_all(&request)?;
                }
                upstream.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    address
}

#[test]
fn every_workload_runs_and_gives_ratios_to_the_first_target() {
    let report = bench(&["a=builtin", "b=builtin"], 0, "a is");
    let workloads = report["workloads"].as_array().unwrap();
    assert_eq!(workloads.len(), 13);
    for workload in workloads.iter().filter(|w| !w["name"].as_str().unwrap().starts_with("memory"))
    {
        let [a, b] = [0, 1].map(|row| &workload["rows"][row]["measured"]);
        let figure = |name: &str| b[name].as_f64().unwrap();
        assert!(figure("p50") <= figure("p99") && figure("p99") <= figure("max"), "{workload}");
        let ratios = [0, 1].map(|round| {
            a["rounds"][round].as_f64().unwrap() / b["rounds"][round].as_f64().unwrap()
        });
        let median = b["first_is_faster_by"][1].as_f64().unwrap();
        assert!((median - ratios[0].midpoint(ratios[1])).abs() < 1e-6, "{workload}");
    }
}

#[test]
fn a_wrong_reply_gives_no_figures() {
    let server = BackgroundServer::start().unwrap();
    let address = proxy(&server, |request| {
        let command = br#"a:4:{s:3:"cmd";s:3:""#.len()..;
        if request[command.clone()].starts_with(b"cas") {
            request[command][..3].copy_from_slice(b"get");
        }
    });
    let arguments =
        ["bench", &address, "--filter", "append-1", "--rounds", "1", "--duration", "1ms"];
    let text = Folder::new().expect(&arguments, 1, "FAILED: wrong reply");
    assert!(!text.contains("ops/s"), "{text}");
}

#[test]
fn a_fixed_rate_charges_a_slow_server_for_every_request_that_it_held_up() {
    let server = BackgroundServer::start().unwrap();
    // An append takes at least 40 ms, and 80 are due within 400 ms. So at most ten wait less than that.
    let address = proxy(&server, |_| thread::sleep(Duration::from_millis(20)));
    let folder = Folder::new();
    let options = "--filter append-1 --rate 200 --rounds 1 --duration 400ms --timeout 30s --json j";
    folder.expect(
        &Vec::from_iter(["bench", &address].into_iter().chain(options.split(' '))),
        0,
        "p99",
    );
    let report: Value = serde_json::from_str(&folder.read("j")).unwrap();
    let figures = &report["workloads"][0]["rows"][0]["measured"];
    assert!(figures["p50"].as_f64().unwrap() > 390_000.0, "{figures}");
}

#[test]
fn usage_errors_and_runs_that_measure_nothing() {
    let folder = Folder::new();
    folder.expect(&["bench", "--list", "--filter", "append*"], 0, "append-20");
    folder.expect(&["bench", "--filter", "nothing"], 2, "matches no workload");
    folder.expect(&["bench", "--filter", "memory-small"], 2, "launches as processes");
}
