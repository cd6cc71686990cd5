(define (domain tanks)
  (:requirements :typing :numeric-fluents)
  (:types tank)
  (:functions (level ?t - tank) (size ?t - tank) (spent))
  (:action pump
    :parameters (?t - tank)
    :precondition (<= (+ (level ?t) 3) (size ?t))
    :effect (and (increase (level ?t) 3) (increase (spent) 2)))
  (:action ladle
    :parameters (?from ?to - tank)
    :precondition (and (not (= ?from ?to)) (>= (level ?from) 1) (< (level ?to) (size ?to)))
    :effect (and (decrease (level ?from) 1) (increase (level ?to) 1) (increase (spent) 1))))
