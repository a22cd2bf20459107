#include "job/setup_runner.hpp"

#include <csignal>

namespace muster {

SetupRunner::SetupRunner(const RoundContext& context, std::shared_ptr<const Roster> roster, Launch::Kind kind,
                         SetupDaemons& daemons, std::function<void(const Outcome&)> done)
    : context_(context),
      roster_(std::move(roster)),
      kind_(kind),
      daemons_(daemons),
      done_(std::move(done)),
      attribution_(context.setup, *roster_, context.log),
      deadline_(context.supervisor.loop().after(context.setup.options.setup_timeout, [this] { time_out(); })) {
  const JobSetup& setup = context.setup;
  const bool is_setup = kind == Launch::Kind::setup;
  const std::vector<Strings>& commands = is_setup ? setup.options.setup : setup.options.health_checks;
  if (!is_setup || !daemons.is_set_up())
    launches_ = plan_for_node(setup.plan_input(*roster_, context.scratch), kind, commands);
  start_next();
}

void SetupRunner::start_next() {
  if (children_.size() == launches_.size()) {
    finish({});
    return;
  }
  const Launch& launch = launches_[children_.size()];
  Command command = context_.command_for(launch);
  if (kind_ == Launch::Kind::setup) command.env[setup_variable] = "1";
  try {
    children_.push_back(std::make_unique<Child>(context_.supervisor, command, context_.output_style(launch.name),
                                                [this](Exit exit) { exited(exit); }));
  } catch (const Error& error) {
    Outcome failure = attribution_.of_start(error);
    if (kind_ == Launch::Kind::health_check) failure.task = Outcome::Task::health_check;
    finish(failure);
    return;
  }
  Child& child = *children_.back();
  context_.tether.tie(child.pid());
  context_.keep_output_of(child, launch);
  context_.log.debug("started ", launch.name, " as pid ", child.pid(), ": ", launch.argv.front());
}

void SetupRunner::exited(Exit exit) {
  const Launch& launch = launches_[children_.size() - 1];
  context_.log.debug(launch.name, ' ', exit.text());
  if (stopper_) {
    stopper_->command_exited();
  } else if (!is_running()) {
    return;  // Its time has run out already.
  } else if (exit.status() == 0) {
    // Otherwise what it has left would be awaited as if it were the workers'.
    if (kind_ == Launch::Kind::health_check) children_.back()->signal_group(SIGKILL);
    start_next();
  } else {
    children_.back()->await_last_lines([this, &launch, exit] {
      if (is_running()) finish(attribution_.of_exit(launch, *children_.back(), exit, /*has_peers=*/false));
    });
  }
}

void SetupRunner::time_out() {
  if (!children_.back()->running()) return;
  const Duration timeout = context_.setup.options.setup_timeout;
  const std::string what = cat("did not finish within ", duration_text(timeout), " (--setup-timeout)");
  finish(attribution_.of_process(launches_[children_.size() - 1], *children_.back(),
                                 Outcome::of(Outcome::Kind::worker, exit_status::hung, what)));
}

// Through the loop, since the call may come from inside a child that is about to be destroyed.
void SetupRunner::finish(const Outcome& outcome) {
  deadline_.reset();
  finishing_ = context_.supervisor.loop().after(0s, [this, done = done_, outcome] {
    if (!outcome.failed() && kind_ == Launch::Kind::setup)
      daemons_.adopt(std::exchange(children_, {}), context_.tether.spared_sessions());
    done(outcome);
  });
}

void SetupRunner::stop(const StopOrder& order, std::function<void(std::optional<Outcome>)> stopped) {
  deadline_.reset();
  finishing_.reset();
  if (!stopper_) {
    std::vector<Stopper::Command> commands;
    for (std::size_t at = 0; at < children_.size(); ++at)
      commands.push_back({launches_[at].name, StopSequence::Part::worker, *children_[at]});
    const auto finish = [this, stopped = std::move(stopped)] {
      children_.clear();  // That passes on what is left in their pipes.
      stopped(stopper_->loss());
    };
    stopper_.emplace(context_.stopper_context(finish), std::move(commands));
  }
  stopper_->stop(order);
}

void SetupRunner::kill() {
  if (stopper_) stopper_->kill();
}

}  // namespace muster
