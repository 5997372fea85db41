//! The sandbox cleans up after itself, and after nobody else.

use std::{fs, os::unix::fs::symlink};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::harness::{Fleet, assert_says, run};

/// Every process whose command line names the sandbox's state.
fn processes(fleet: &Fleet) -> Vec<String> {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        true,
        ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always),
    );
    let lines =
        system.processes().values().map(|process| process.cmd().join(" ".as_ref()).to_string_lossy().into_owned());
    lines.filter(|line| line.contains(fleet.path("").to_str().unwrap())).collect()
}

#[test]
fn down_leaves_no_process_and_no_file_of_its_own_and_neither_does_a_failed_up() {
    let fleet = Fleet::empty();
    fs::write(fleet.path("notes.txt"), "mine").unwrap();
    let tools = tempfile::tempdir().unwrap();
    let up = || run(fleet.local("sandbox up --cluster solo=r/z").env("ATOLL_TOOLS", tools.path()), "");
    up().fails(2, "which has no etcd");

    // With etcd in its place, the controller manager fails after all else has started.
    for (name, program) in [("etcd", "etcd"), ("kube-apiserver", "kube-apiserver"), ("kube-controller-manager", "etcd")]
    {
        symlink(crate::harness::tool(program), tools.path().join(name)).unwrap();
    }
    up().fails(2, "controller-manager has exited. The end of");
    assert_eq!(processes(&fleet), [""; 0]);

    assert_says(&fleet.sandbox("up"), "the nodes are simulated");
    assert!(processes(&fleet).len() >= 9);
    assert_says(&fleet.hub().kubectl("get nodes"), "simulated-hub   Ready");
    run(&mut fleet.local("sandbox stop mars"), "").fails(2, "the sandbox has no cluster mars; it has solo");
    run(&mut fleet.local("sandbox up --cluster solo=other/z"), "").fails(2, "have the same name");
    fleet.sandbox("down");
    assert_eq!(processes(&fleet), [""; 0]);
    let left: Vec<_> = fs::read_dir(fleet.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["notes.txt"]);
}

#[test]
fn a_folder_with_someone_elses_state_is_refused_and_left_alone() {
    let fleet = Fleet::empty();
    fs::create_dir(fleet.path("state")).unwrap();
    run(&mut fleet.local("sandbox up"), "").fails(2, "state exists, and is not the sandbox's");
    fleet.sandbox("down");
    assert!(fleet.path("state").exists());
    run(&mut fleet.local("sandbox up --cluster fra-1"), "").fails(2, "expected NAME=REGION/ZONE[,ZONE]");
}
