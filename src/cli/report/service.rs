//! What each CI service's variables say about the job that is running.

use crate::domain::evidence::Invocation;

#[derive(Default)]
pub struct Service {
    pub name: Option<String>,
    pub shard: Option<String>,
    pub link: Option<String>,
    pub invocation: Invocation,
    /// What often differs between the legs of a matrix, and seldom between attempts of one leg.
    pub surroundings: Vec<String>,
    /// Whether a job's name and variant are its own, among all that run for a commit.
    pub tells_jobs_apart: bool,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn number(name: &str) -> Option<u64> {
    variable(name)?.trim().parse().ok()
}

/// One part of one is no shard.
fn shard(index: Option<u64>, total: Option<u64>) -> Option<String> {
    Some(format!("{}/{}", index?, total.filter(|total| *total > 1)?))
}

impl Service {
    pub fn detect() -> Service {
        github().or_else(gitlab).or_else(circleci).or_else(jenkins).unwrap_or_default()
    }
}

fn github() -> Option<Service> {
    // Two workflows can share a `name`, and not a file. One workflow can also run twice, for a push and its pull request.
    let file = |reference: String| Some(reference.split_once("/.github/workflows/")?.1.split('@').next()?.to_owned());
    let workflow = variable("GITHUB_WORKFLOW_REF").and_then(file).or_else(|| variable("GITHUB_WORKFLOW"));
    let marks: Vec<_> = workflow.into_iter().chain(variable("GITHUB_EVENT_NAME")).collect();
    let run = number("GITHUB_RUN_ID");
    let repository = variable("GITHUB_SERVER_URL").zip(variable("GITHUB_REPOSITORY"));
    Some(Service {
        name: Some(variable("GITHUB_JOB")?),
        shard: None,
        link: repository
            .zip(run)
            .map(|((server, repository), run)| format!("{server}/{repository}/actions/runs/{run}")),
        invocation: Invocation {
            variant: (!marks.is_empty()).then(|| marks.join(" on ")),
            run,
            attempt: number("GITHUB_RUN_ATTEMPT").or(run.map(|_| 1)),
            fingerprint: None,
        },
        // The step, the machine, and the versions that set-up actions have chosen.
        surroundings: ["GITHUB_ACTION", "RUNNER_OS", "RUNNER_ARCH", "ImageOS", "PATH"]
            .into_iter()
            .filter_map(variable)
            .collect(),
        tells_jobs_apart: true,
    })
}

fn gitlab() -> Option<Service> {
    let name = variable("CI_JOB_NAME")?;
    let shard = shard(number("CI_NODE_INDEX"), number("CI_NODE_TOTAL"));
    Some(Service {
        // A parallel job is called `test 1/3`, and its shards must share a name.
        name: Some(shard.as_ref().and_then(|shard| name.strip_suffix(shard)).unwrap_or(&name).trim().into()),
        shard,
        link: variable("CI_JOB_URL"),
        invocation: Invocation {
            // A branch, its merge request and a child pipeline can each have a job of this name.
            variant: variable("CI_PIPELINE_SOURCE"),
            run: number("CI_PIPELINE_ID"),
            attempt: number("CI_JOB_ID"),
            fingerprint: None,
        },
        surroundings: vec![],
        // Child pipelines have no names.
        tells_jobs_apart: variable("CI_PIPELINE_SOURCE").is_none_or(|source| source != "parent_pipeline"),
    })
}

fn circleci() -> Option<Service> {
    Some(Service {
        name: Some(variable("CIRCLE_JOB")?),
        shard: shard(number("CIRCLE_NODE_INDEX").map(|index| index + 1), number("CIRCLE_NODE_TOTAL")),
        link: variable("CIRCLE_BUILD_URL"),
        invocation: Invocation { attempt: number("CIRCLE_BUILD_NUM"), ..Invocation::default() },
        // A workflow's name is not among its variables.
        tells_jobs_apart: false,
        surroundings: vec![],
    })
}

fn jenkins() -> Option<Service> {
    let project = variable("JOB_NAME")?;
    Some(Service {
        // A multibranch project's name ends in the branch, so a stage's is the better one to require.
        name: Some(variable("STAGE_NAME").unwrap_or(project.clone())),
        shard: None,
        link: variable("BUILD_URL"),
        invocation: Invocation { variant: Some(project), attempt: number("BUILD_NUMBER"), ..Invocation::default() },
        tells_jobs_apart: true,
        surroundings: vec![],
    })
}
