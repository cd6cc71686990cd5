PRAGMA application_id = 1398100549;
PRAGMA user_version = 2;
CREATE VIRTUAL TABLE note_words USING fts5(
            words, content='', tokenize='ascii', detail='none', columnsize=0);
BEGIN TRANSACTION;
CREATE TABLE blobs (run INTEGER NOT NULL, hash TEXT NOT NULL, data TEXT NOT NULL, UNIQUE (run, hash));
INSERT INTO "blobs" VALUES(1,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
INSERT INTO "blobs" VALUES(2,'447a8c5ff36f2eae082bc3acfebd03c9','"page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. page 0. "');
INSERT INTO "blobs" VALUES(2,'deefec721388b1b89a70a340b0c5a7f8','"page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. "');
CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, PRIMARY KEY (run, seq)) WITHOUT ROWID;
INSERT INTO "events" VALUES(1,1,1.79890452769560408585e+09,'run_started','{"goal":"A finished run","model":"scripted"}',1662880951);
INSERT INTO "events" VALUES(1,2,1.79890452777880406384e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(1,3,1.79890452777964091296e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})","input_tokens":728,"output_tokens":26}',1290151191);
INSERT INTO "events" VALUES(1,4,1.79890452778037095073e+09,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(1,5,1798904527.78041,'plan_accepted','{"number":1,"text":"size = send(page(1))\nshare = size / 0\nanswer({''size'': size, ''share'': (share, datetime.date(2030, 1, 1))})\n","author":"plan"}',4246749470);
INSERT INTO "events" VALUES(1,6,1.79890452778145194055e+09,'step_started','{"step":"1.1","tool":"page","arguments":{"number":1},"plan":1,"line":1}',3825542757);
INSERT INTO "events" VALUES(1,7,1.79890452778911089895e+09,'step_finished','{"step":"1.1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',1688600154);
INSERT INTO "events" VALUES(1,8,1.79890452778936290744e+09,'step_reached','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"0e5fb53275719f1e7f0efcab2fa8e6b2"}',1549795223);
INSERT INTO "events" VALUES(1,9,1.79890452778940606115e+09,'requested','{"request":"q1","key":"step:1.1.2","about":"step","message":"Run send(text=''page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. page 1. ''... (1,200 characters))?","step":"1.1.2","details":{"untrusted":{},"routine":false}}',478344303);
INSERT INTO "events" VALUES(1,10,1798904527.7896,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(1,11,1.79890452779375505446e+09,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(1,12,1.79890452779794692995e+09,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(1,13,1.79890452779948592184e+09,'step_started','{"step":"1.1.2","tool":"send","arguments":{"text":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}},"plan":1,"line":1,"effect":"write","key":"0e5fb53275719f1e7f0efcab2fa8e6b2"}',2898957870);
INSERT INTO "events" VALUES(1,14,1.79890452780502510064e+09,'step_finished','{"step":"1.1.2","result":1200}',3805389173);
INSERT INTO "events" VALUES(1,15,1.79890452780540108677e+09,'plan_ended','{"number":1,"ending":"failed","reason":"line 2: ZeroDivisionError: division by zero","place":{"plan":1,"line":2,"column":0,"iteration":""},"may_patch":true,"cause":"expression","progress":true}',2060307615);
INSERT INTO "events" VALUES(1,16,1.79890452780650091169e+09,'model_asked','{"key":"plan2.0.0.0","role":"planner","model":"scripted"}',602168078);
INSERT INTO "events" VALUES(1,17,1.79890452780688309673e+09,'model_replied','{"key":"plan2.0.0.0","model":"scripted","text":"share = 0.5\ncarry_on()","input_tokens":1204,"output_tokens":5}',3537894661);
INSERT INTO "events" VALUES(1,18,1.79890452780722308158e+09,'plan_accepted','{"number":2,"text":"share = 0.5\ncarry_on()\n","author":"plan","patches":{"plan":1,"line":2,"column":0,"iteration":""}}',177828874);
INSERT INTO "events" VALUES(1,19,1798904527.81113,'plan_ended','{"number":2,"ending":"answer","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}},"reached":{"plan":1,"line":3,"column":0,"iteration":""}}',2585521030);
INSERT INTO "events" VALUES(1,20,1.79890452781116509436e+09,'run_finished','{"status":"done","answer":{"size":1200,"share":{"$":"tuple","v":[0.5,{"$":"date","v":"2030-01-01"}]}}}',3530119819);
INSERT INTO "events" VALUES(2,1,1.79890452781758809091e+09,'run_started','{"goal":"A waiting run","model":"scripted"}',2365740505);
INSERT INTO "events" VALUES(2,2,1.79890452781845402714e+09,'model_asked','{"key":"plan1.0.0.0","role":"planner","model":"scripted"}',472851867);
INSERT INTO "events" VALUES(2,3,1.79890452781876492502e+09,'model_replied','{"key":"plan1.0.0.0","model":"scripted","text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])","input_tokens":728,"output_tokens":26}',743979618);
INSERT INTO "events" VALUES(2,4,1.79890452781940388682e+09,'tools_noted','{"tools":[{"name":"page","spelling":"page","parameters":{"type":"object","properties":{"number":{"type":"integer"}},"required":["number"],"additionalProperties":false},"by_name":[],"effect":"read","untrusted":false,"fingerprint":"4c7d9d1d2636"},{"name":"send","spelling":"send","parameters":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"],"additionalProperties":false},"by_name":[],"effect":"write","untrusted":false,"fingerprint":"8fff092b9a8a"}]}',3172153665);
INSERT INTO "events" VALUES(2,5,1.7989045278194289207e+09,'plan_accepted','{"number":1,"text":"first = send(''one'')\nsizes = [len(page(n)) for n in range(2)]\nanswer([first, sizes, send(think(''Say two''))])\n","author":"plan"}',2417731027);
INSERT INTO "events" VALUES(2,6,1798904527.82049,'step_reached','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"a687a6df8d220507baa0a76ced112d7c"}',996090790);
INSERT INTO "events" VALUES(2,7,1798904527.82053,'requested','{"request":"q1","key":"step:1.1","about":"step","message":"Run send(text=''one'')?","step":"1.1","details":{"untrusted":{},"routine":false}}',977106776);
INSERT INTO "events" VALUES(2,8,1798904527.82063,'step_started','{"step":"1.3","tool":"think","arguments":{"instruction":"Say two"},"plan":1,"line":3,"effect":"built-in"}',81284233);
INSERT INTO "events" VALUES(2,9,1.79890452782154798509e+09,'model_asked','{"key":"1.3>think0","role":"executor","model":"scripted"}',1675914185);
INSERT INTO "events" VALUES(2,10,1798904527.82475,'model_replied','{"key":"1.3>think0","model":"scripted","text":"two","input_tokens":49}',1900679601);
INSERT INTO "events" VALUES(2,11,1.79890452782479810713e+09,'step_finished','{"step":"1.3","result":"two"}',2371443254);
INSERT INTO "events" VALUES(2,12,1.79890452782506203655e+09,'run_waiting','{}',3316298911);
INSERT INTO "events" VALUES(2,13,1.79890452782953095441e+09,'decided','{"request":"q1","decision":"approve","by":"ops"}',1681780984);
INSERT INTO "events" VALUES(2,14,1.79890452783370590212e+09,'run_resumed','{}',591556759);
INSERT INTO "events" VALUES(2,15,1.79890452783532404901e+09,'step_started','{"step":"1.1","tool":"send","arguments":{"text":"one"},"plan":1,"line":1,"effect":"write","key":"a687a6df8d220507baa0a76ced112d7c"}',1256624332);
INSERT INTO "events" VALUES(2,16,1.79890452783935093881e+09,'step_finished','{"step":"1.1","result":3}',255588713);
INSERT INTO "events" VALUES(2,17,1798904527.83959,'step_started','{"step":"1.2/0","tool":"page","arguments":{"number":0},"plan":1,"line":2}',854216944);
INSERT INTO "events" VALUES(2,18,1.79890452783965492248e+09,'step_started','{"step":"1.2/1","tool":"page","arguments":{"number":1},"plan":1,"line":2}',1742953953);
INSERT INTO "events" VALUES(2,19,1.79890452784012293816e+09,'step_finished','{"step":"1.2/0","result":{"$":"blob","v":"447a8c5ff36f2eae082bc3acfebd03c9"}}',421305787);
INSERT INTO "events" VALUES(2,20,1.79890452784021210672e+09,'step_finished','{"step":"1.2/1","result":{"$":"blob","v":"deefec721388b1b89a70a340b0c5a7f8"}}',3792481174);
INSERT INTO "events" VALUES(2,21,1.79890452784034299846e+09,'step_reached','{"step":"1.3.2","tool":"send","arguments":{"text":"two"},"plan":1,"line":3,"effect":"write","key":"5d44d8066fc200f332c68dc4f670b8d8"}',421215068);
INSERT INTO "events" VALUES(2,22,1.79890452784037399285e+09,'requested','{"request":"q2","key":"step:1.3.2","about":"step","message":"Run send(text=''two'')?","step":"1.3.2","details":{"untrusted":{},"routine":false}}',4164967607);
INSERT INTO "events" VALUES(2,23,1.7989045278405489921e+09,'run_waiting','{}',3316298911);
CREATE TABLE inbox (
            run INTEGER NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL,
            checksum INTEGER NOT NULL, UNIQUE (run, key));
CREATE TABLE notes (
            number INTEGER PRIMARY KEY, kind TEXT NOT NULL, name BLOB NOT NULL, version INTEGER NOT NULL,
            updated REAL NOT NULL, data TEXT NOT NULL, words TEXT, run TEXT, UNIQUE (kind, name));
CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, goal TEXT NOT NULL, status TEXT NOT NULL,
            started REAL NOT NULL, updated REAL NOT NULL, seq INTEGER NOT NULL,
            token TEXT, owner TEXT, expires REAL, title TEXT, key TEXT, asking INTEGER NOT NULL DEFAULT 0, wakes REAL, scope TEXT, scope_key TEXT NOT NULL DEFAULT '', conversation TEXT, conversation_key TEXT NOT NULL DEFAULT '', turn INTEGER);
INSERT INTO "runs" VALUES(1,'3f8954771718','A finished run','done',1.79890452773911499973e+09,1.79890452781295490268e+09,20,NULL,NULL,1.79890455781293654444e+09,NULL,NULL,0,NULL,NULL,'',NULL,'',NULL);
INSERT INTO "runs" VALUES(2,'53091923864a','A waiting run','waiting',1.79890452781772780411e+09,1.79890452784074187275e+09,23,NULL,NULL,1.7989045578407287598e+09,NULL,NULL,1,NULL,NULL,'',NULL,'',NULL);
CREATE TRIGGER note_added AFTER INSERT ON notes WHEN new.words IS NOT NULL BEGIN
            INSERT INTO note_words (rowid, words) VALUES (new.number, new.words); END;
CREATE TRIGGER note_deleted AFTER DELETE ON notes WHEN old.words IS NOT NULL BEGIN
            INSERT INTO note_words (note_words, rowid, words) VALUES ('delete', old.number, old.words); END;
CREATE TRIGGER note_changed AFTER UPDATE ON notes WHEN old.words IS NOT new.words BEGIN
            INSERT INTO note_words (note_words, rowid, words)
                SELECT 'delete', old.number, old.words WHERE old.words IS NOT NULL;
            INSERT INTO note_words (rowid, words) SELECT new.number, new.words WHERE new.words IS NOT NULL; END;
CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE INDEX runs_asking ON runs (number) WHERE asking = 1;
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX notes_by_run ON notes (run) WHERE run IS NOT NULL;
CREATE INDEX runs_by_wakes ON runs (wakes) WHERE wakes IS NOT NULL;
CREATE INDEX runs_by_scope ON runs (scope_key, number);
CREATE UNIQUE INDEX runs_by_turn ON runs (conversation_key, scope_key, turn);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
