muster_add_component(page SOURCES charts.cpp job_history.cpp job_page.cpp journal_index.cpp USES preflight report)
