#include "train/progress.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SECONDS_PER_FRAME 0.1
#define SECONDS_PER_LINE 5.0
#define SMOOTHING_STEPS 50
enum { SHORTEST_BAR = 8, LONGEST_BAR = 30 };

static bool terminal_is_unicode(void) {
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (int i = 0; i < TAPER_LENGTH(variables); i++) {
        const char *locale = getenv(variables[i]);
        if (locale && *locale) return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

static int terminal_width(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

Progress progress_start(int64_t steps, int64_t epochs) {
    const char *terminal = getenv("TERM");
    bool is_live = isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
    double now = seconds_now();
    return (Progress){steps,          epochs,           is_live, terminal_is_unicode(),
                      .started = now, .last_shown = now};
}

typedef struct {
    char text[32];
} Duration;

static Duration duration(double seconds) {
    Duration d;
    double whole = ceil(seconds), minutes = floor(whole / 60);
    if (minutes < 60) snprintf(d.text, sizeof d.text, "%.0f:%02.0f", minutes, fmod(whole, 60));
    else
        snprintf(d.text, sizeof d.text, "%.0f:%02.0f:%02.0f", floor(minutes / 60),
                 fmod(minutes, 60), fmod(whole, 60));
    return d;
}

/* In one write, so that it does not flicker, and never wider than the terminal. */
static void draw(Progress *p, const char *before, double done, const char *after) {
    int width = terminal_width() - 1, cells = width - (int)(strlen(before) + strlen(after)) - 2;
    cells = cells < SHORTEST_BAR ? 0 : cells > LONGEST_BAR ? LONGEST_BAR : cells;
    char bar[LONGEST_BAR * sizeof "█"] = "", *end = bar;
    for (int i = 0; i < cells; i++)
        end = stpcpy(end, i < lround(done * cells) ? (p->is_unicode ? "█" : "#")
                                                   : (p->is_unicode ? "░" : "-"));
    if (cells) fprintf(stderr, "\r%s %s %s\033[K", before, bar, after);
    else fprintf(stderr, "\r%.*s\033[K", width, after);
    p->is_drawn = true;
}

void progress_note(Progress *p, int64_t step, Score score) {
    p->samples += score.samples;
    p->loss += (score_loss(score) - p->loss) / fmin((double)step, SMOOTHING_STEPS);
}

bool progress_is_due(const Progress *p) {
    return seconds_now() - p->last_shown >= (p->is_live ? SECONDS_PER_FRAME : SECONDS_PER_LINE);
}

void progress_show(Progress *p, int64_t step, int64_t epoch) {
    double now = seconds_now(), elapsed = now - p->started, done = (double)step / (double)p->steps;
    p->last_shown = now;

    char before[64], after[128];
    snprintf(before, sizeof before, "epoch %" PRId64 "/%" PRId64, epoch, p->epochs);
    snprintf(after, sizeof after, "%3.0f%%  loss %.4g  %.0f samples/s  %s left", floor(100 * done),
             p->loss, (double)p->samples / elapsed, duration(elapsed * (1 - done) / done).text);
    if (p->is_live) draw(p, before, done, after);
    else fprintf(stderr, "%s  %s\n", before, after);
}

void progress_validated(Progress *p, int64_t step, int64_t epoch, Score train, Score val) {
    progress_clear(p);
    p->last_shown = seconds_now();
    fprintf(stderr,
            "epoch %" PRId64 "/%" PRId64 "  step %" PRId64
            "  loss %.4f  val loss %.4f  val accuracy %.2f%%  %s\n",
            epoch, p->epochs, step, score_loss(train), score_loss(val), 100 * score_accuracy(val),
            duration(p->last_shown - p->started).text);
}

void progress_clear(Progress *p) {
    if (p->is_drawn) fputs("\r\033[K", stderr);
    p->is_drawn = false;
}
