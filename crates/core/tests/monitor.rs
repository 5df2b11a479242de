//! Discovery's policy, on a virtual clock.

use std::time::Duration;

use serde_json::{Value, json};
use toktally_core::{CheckResult, Hint, Meter, Monitor, Probe, Settings};

const SECOND: Duration = Duration::from_secs(1);

/// A monitor, and the vLLM that it watches.
struct Scene {
    monitor: Monitor,
    now: Duration,
    model: &'static str,
    end_marker: u32,
    /// Paths that start with this text get that status, or no response.
    fault: Option<(&'static str, Option<u16>)>,
    /// The paths of the probes, in the groups in which they were in flight together.
    rounds: Vec<Vec<&'static str>>,
}

fn meter() -> Meter {
    Meter::new(Settings::default())
}

impl Scene {
    fn new() -> Self {
        let monitor = meter().monitor(None, Monitor::INTERVAL);
        Self { monitor, now: Duration::ZERO, model: "m", end_marker: 2, fault: None, rounds: Vec::new() }
    }

    fn learned() -> Self {
        let mut scene = Self::new();
        assert_eq!(scene.check(), CheckResult::Learned);
        scene
    }

    fn answer(&self, probe: &Probe) -> (u16, Value) {
        let request: Value = serde_json::from_str(probe.body.as_deref().unwrap_or("{}")).unwrap();
        match (probe.path, request["prompt"].as_str()) {
            ("/v1/models", _) => {
                let created = self.now.as_secs();
                (200, json!({"data": [{"id": self.model, "owned_by": "vllm", "permission": [], "created": created}]}))
            }
            ("/version", _) => (200, json!({"version": "0.32.0"})),
            ("/v1/responses", _) => (400, json!({"error": {"param": "background"}})),
            ("/tokenize", Some("<think>")) => (200, json!({"tokens": [1], "max_model_len": 8})),
            ("/tokenize", Some("</think>")) => (200, json!({"tokens": [self.end_marker], "max_model_len": 8})),
            ("/tokenize", _) => (200, json!({"tokens": [7, 8]})),
            _ => (404, json!({})),
        }
    }

    /// Lets the time pass until the next check, and plays it to its end.
    fn check(&mut self) -> CheckResult {
        self.now = self.now.max(self.monitor.next_check().unwrap());
        self.rounds.clear();
        loop {
            let probes: Vec<_> = std::iter::from_fn(|| self.monitor.poll(self.now)).collect();
            assert!(!probes.is_empty(), "the check is stuck");
            self.rounds.push(probes.iter().map(|(_, probe)| probe.path).collect());
            let reply = |(id, probe): &(u32, Probe)| {
                let (status, body) = self.answer(probe);
                match self.fault.filter(|(path, _)| probe.path.starts_with(path)) {
                    Some((_, status)) => self.monitor.reply(self.now, *id, status, b""),
                    None => self.monitor.reply(self.now, *id, Some(status), body.to_string().as_bytes()),
                }
            };
            if let [result] = probes.iter().filter_map(reply).collect::<Vec<_>>()[..] {
                return result;
            }
        }
    }

    fn asked(&self, path: &str) -> bool {
        self.rounds.concat().contains(&path)
    }

    fn pause(&self) -> Duration {
        self.monitor.next_check().unwrap() - self.now
    }

    fn known_end_marker(&self) -> Option<u32> {
        let profile = meter().with_findings(self.monitor.findings()?).profile(Some(self.model));
        profile.token_ids.get("</think>").map(|ids| ids[0])
    }
}

#[test]
fn a_search_sends_up_to_six_probes_side_by_side_and_each_once() {
    let scene = Scene::learned();
    let (probes, widest) = (scene.rounds.concat().len(), scene.rounds.iter().map(Vec::len).max());
    assert_eq!((scene.known_end_marker(), widest), (Some(2), Some(6)));
    assert!((20..30).contains(&probes) && scene.rounds.len() <= 6, "{:?}", scene.rounds);
}

#[test]
fn one_failed_connect_keeps_the_markers_and_readiness() {
    let mut scene = Scene::learned();
    scene.fault = Some(("/", None));
    scene.monitor.hint(scene.now, Hint::Unreachable);
    assert_eq!((scene.check(), scene.now), (CheckResult::Failed(1), Duration::ZERO));
    assert_eq!((scene.known_end_marker(), scene.monitor.is_ready()), (Some(2), true));

    scene.fault = None;
    assert_eq!(scene.monitor.wait_until(scene.now), Some(3 * SECOND));
    assert_eq!((scene.check(), scene.now), (CheckResult::Unchanged, Duration::ZERO));
    assert_eq!(scene.monitor.wait_until(scene.now), None);
}

#[test]
fn a_long_outage_is_tried_each_second_and_ends_with_a_whole_search() {
    for reply in [None, Some(502), Some(503)] {
        let mut scene = Scene::learned();
        scene.fault = Some(("/", reply));
        for failures in 1..100 {
            assert_eq!(scene.check(), CheckResult::Failed(failures));
            assert_eq!(scene.monitor.is_ready(), scene.now < Monitor::INTERVAL + 3 * SECOND);
            assert!(scene.pause() <= SECOND && scene.known_end_marker() == Some(2));
        }
        (scene.fault, scene.end_marker) = (None, 3);
        assert_eq!((scene.check(), scene.known_end_marker()), (CheckResult::Learned, Some(3)));
        assert!(scene.asked("/v1/responses") && scene.monitor.is_ready());
    }
}

#[test]
fn an_engine_that_was_seen_to_exit_is_down_at_the_first_failure() {
    let mut scene = Scene::learned();
    scene.fault = Some(("/", None));
    scene.monitor.hint(scene.now, Hint::Exited);
    assert!(scene.monitor.is_ready());
    assert_eq!((scene.check(), scene.monitor.is_ready()), (CheckResult::Failed(1), false));
}

#[test]
fn a_busy_engine_stays_ready_is_asked_less_often_and_is_not_waited_for() {
    for reply in [Some(408), Some(429)] {
        let mut scene = Scene::learned();
        scene.fault = Some(("/", reply));
        scene.monitor.hint(scene.now, Hint::Unreachable);
        for seconds in [1, 2, 4, 8, 10, 10] {
            scene.check();
            assert_eq!((scene.monitor.wait_until(scene.now), scene.pause()), (None, seconds * SECOND));
            assert_eq!((scene.known_end_marker(), scene.monitor.is_ready()), (Some(2), true));
        }
    }
}

#[test]
fn a_routine_check_reads_only_the_list_until_it_changes_or_the_findings_are_old() {
    let mut scene = Scene::learned();
    while scene.now < 290 * SECOND {
        assert_eq!((scene.check(), scene.rounds.concat()), (CheckResult::Unchanged, vec!["/v1/models"]));
    }
    scene.end_marker = 3;
    assert_eq!((scene.check(), scene.known_end_marker()), (CheckResult::Learned, Some(3)));
    assert!(!scene.asked("/v1/responses"));
    (scene.model, scene.end_marker) = ("next", 4);
    assert_eq!((scene.check(), scene.known_end_marker()), (CheckResult::Learned, Some(4)));
    assert!(scene.asked("/v1/responses"));
}

#[test]
fn hints_that_clients_can_cause_bring_one_check_in_two_seconds_and_no_wait() {
    let mut scene = Scene::learned();
    scene.monitor.hint(scene.now, Hint::MayHaveChanged);
    assert_eq!((scene.monitor.wait_until(scene.now), scene.pause()), (None, 2 * SECOND));
}

#[test]
fn a_route_that_keeps_failing_is_taken_not_to_exist() {
    for fault in [("/version", Some(500)), ("/version", None), ("/v1/models", Some(500))] {
        let mut scene = Scene { fault: Some(fault), ..Scene::new() };
        assert_eq!([(); 3].map(|()| scene.check()), [1, 2, 3].map(CheckResult::Failed));
        assert_eq!((scene.check(), scene.known_end_marker()), (CheckResult::Learned, Some(2)));
        assert_eq!(scene.check(), CheckResult::Unchanged);
    }
    assert_eq!(Scene { fault: Some(("/version", Some(501))), ..Scene::new() }.check(), CheckResult::Learned);
}

#[test]
fn a_search_that_lacks_an_answer_does_not_replace_whole_findings() {
    for fault in [("/", Some(401)), ("/tokenize", Some(403)), ("/tokenize", Some(500))] {
        let mut scene = Scene { fault: Some(fault), ..Scene::learned() };
        while scene.now < 1000 * SECOND {
            assert_ne!(scene.check(), CheckResult::Learned);
            assert_eq!((scene.known_end_marker(), scene.monitor.is_ready()), (Some(2), true));
        }
    }
}

#[test]
fn without_the_key_markers_are_found_and_are_still_kept_up_to_date() {
    let mut scene = Scene { fault: Some(("/v1/", Some(401))), ..Scene::new() };
    assert_eq!((scene.check(), scene.monitor.wants_key()), (CheckResult::Learned, true));
    scene.end_marker = 3;
    while scene.now < 61 * SECOND {
        assert_eq!(scene.known_end_marker(), Some(2));
        scene.check();
    }
    assert_eq!(scene.known_end_marker(), Some(3));
}

#[test]
fn a_check_that_hangs_is_waited_for_briefly_and_is_begun_again_once_it_is_lost() {
    let mut monitor = Scene::new().monitor;
    let (lost, _) = monitor.poll(Duration::ZERO).unwrap();
    assert_eq!([2, 3].map(|at| monitor.wait_until(at * SECOND)), [Some(3 * SECOND), None]);
    assert_eq!([30, 31].map(|at| monitor.poll(at * SECOND).is_some()), [false, true]);
    assert_eq!(monitor.reply(32 * SECOND, lost, None, b""), None);
}
